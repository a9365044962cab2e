"""least_launcher.py ssh|paramiko HOSTS FIRST RANKS [SSH-OPTION...]: only what no careful launcher can leave out.

It runs the shell line FIRST on each host. It then waits for all hosts to answer twice, as if to learn their addresses
and to test them, before it runs the line RANKS.
"""

import os
import subprocess
import sys
import threading

transport, hosts, first, ranks, *options = sys.argv[1:]
line = f"{first} echo; read _; echo; read _; echo; read _; {ranks}"
everyone = threading.Barrier(len(hosts.split(",")), timeout=120)

if transport == "paramiko":
    sys.modules["invoke"] = None  # slow to import, and not needed
    import paramiko

    key = paramiko.Ed25519Key.from_private_key_file(os.path.expanduser("~/.ssh/id_ed25519"))


def log_in(host):
    if transport == "ssh":
        ssh = subprocess.Popen(["ssh", *options, host, line], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        return ssh.stdin, ssh.stdout
    session = paramiko.Transport((host, 22))
    session.connect(username="root", pkey=key)
    channel = session.open_session()
    channel.exec_command(line)
    return channel.makefile_stdin("wb"), channel.makefile("rb")


def launch(host):
    questions, answers = log_in(host)
    answers.readline()
    for _ in range(2):
        questions.write(b"\n")
        answers.readline()
        everyone.wait()
    questions.write(b"\n")
    answers.read()


threads = [threading.Thread(target=launch, args=[host]) for host in hosts.split(",")]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()

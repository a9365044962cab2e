"""The first requests go to a host with the script that starts its agent."""

import sys

import pytest

from tests.harness import alive, by_rank, wait_for

# A transport that passes the script on, and then nothing until the agent has answered a request.
ANSWER_FIRST = """
    import os, subprocess, sys, threading
    agent = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    script = b""
    while not script.endswith(b"exit; }\\n"):
        script += os.read(0, 1 << 20)
    agent.stdin.write(script)
    said = b""
    while b'"type": "reply"' not in said:
        said += agent.stdout.read(1 << 20)
    if os.path.exists("hang-up"):
        print(agent.pid, file=open("shell", "w"), flush=True)
        sys.exit("Permission denied")
    os.write(1, said)

    def pass_on():
        while data := os.read(0, 1 << 20):
            agent.stdin.write(data)
        agent.stdin.close()

    threading.Thread(target=pass_on, daemon=True).start()
    while data := agent.stdout.read(1 << 20):
        os.write(1, data)
"""


def answer_first(user):
    user.run("true")  # so that the agent is cached
    transport = f"{sys.executable} {user.cwd / user.write('transport.py', ANSWER_FIRST)} {{host}}"
    return "--transport", transport, "--hosts", "a", "--connect-timeout", "20"


def test_an_agent_answers_before_the_engine_has_heard_it(user):
    assert "it ran" in user.run(*answer_first(user), "echo", "it ran").stdout


def test_an_agent_whose_answers_never_arrived_leaves_at_once(user):
    user.write("hang-up", "")
    user.run(*answer_first(user), "true", status=None)
    shell = int((user.cwd / "shell").read_text())
    assert wait_for(lambda: not alive(shell), timeout=20)


def test_ranks_do_not_inherit_the_requests(user):
    printed = user.run("--transport", "local", "--hosts", "a", "env").stdout
    assert "CLUSTERDASH_RANK=0" in printed and "CLUSTERDASH_REQUESTS" not in printed


def test_a_command_too_long_for_one_variable_still_starts(user):
    script = user.script("print(sum(map(len, sys.argv[1:])))")
    printed = user.run("--transport", "local", "--hosts", "a,b", script, *["x" * 1000] * 150).stdout
    assert by_rank(printed) == {0: ["150000"], 1: ["150000"]}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_secret_argument_is_not_in_the_agents_environment(user):
    script = user.script("print(sys.argv[2].encode() in open(f'/proc/{os.getppid()}/environ', 'rb').read())")
    assert by_rank(user.run(script, "--api-key", "hush-hush").stdout) == {0: ["False"]}


def test_a_python_that_is_killed_as_it_starts_is_reported_without_our_script(user):
    python = user.cwd / user.write("python", "#!/bin/sh\nkill -9 $$\n")
    python.chmod(0o755)
    in_bash = "--transport", "sh -c 'exec bash -s' {host}", "--hosts", "a", "--python", str(python)
    said = user.run(*in_bash, "true", status=None).stderr
    assert "its Python was killed by signal 9" in said and "marshal" not in said

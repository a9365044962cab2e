"""A rank with descendants that are hard to find and hard to kill. Prints every pid, then waits."""

import os
import subprocess
import sys
import time

stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(600)"
child = subprocess.Popen(["sleep", "600"])
own_session = subprocess.Popen([sys.executable, "-c", stubborn], start_new_session=True, stdout=subprocess.PIPE, env={})
own_session.stdout.readline()
orphan = subprocess.check_output("sleep 600 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True)
print("pids", os.getpid(), child.pid, own_session.pid, int(orphan))
time.sleep(float(sys.argv[1]) if sys.argv[1:] else 600)

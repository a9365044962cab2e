"""What a job that we submitted runs on its first node: it starts the engine, and again if that dies."""

from __future__ import annotations

import os
import signal
import sys
import time

from clusterdash import spawn


def main() -> int:
    pieces = [name for name in os.environ if name.startswith("CLUSTERDASH_SUBMITTED_")]
    text = "".join(os.environ.pop(name) for name in sorted(pieces, key=lambda name: (len(name), name)))
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    spawn.ahead_of_need()  # it loads while we do, and does not inherit those variables
    import json

    from clusterdash.errors import ClusterdashError
    from clusterdash.job.model import Job
    from clusterdash.job.slurm import in_allocation, restart_count
    from clusterdash.runs.client import control
    from clusterdash.runs.client.follow import Follower
    from clusterdash.runs.directory import Run
    from clusterdash.runs.slurm import record

    order = json.loads(text)
    run = Run(order["run"])
    if not os.path.isdir(run.path):
        sys.exit(f"clusterdash: {os.uname().nodename} does not see {run.path}. Put --log-dir on a shared disk")
    if restart_count(os.environ) and os.path.exists(run.events_path):
        record.reopen(run)
    line = control.launch_in(run, in_allocation(Job.from_json(order["job"]), os.environ), owner=False)
    follower = Follower(run, line, resumes=True)
    signal.signal(signal.SIGTERM, lambda *_: follower.send({"type": "stop", "reason": "stopped", "grace": None}))
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(
            number, lambda got, _: follower.send({"type": "signal", "name": signal.Signals(got).name, "ranks": None})
        )
    try:
        while follower.line and not run.state.finished and not (run.state.is_requeued and run.is_local):
            follower.wait(None)
            follower.skip_to_present()
            time.sleep(0.05)  # news of output is of no use to us
    except ClusterdashError as error:
        sys.exit(f"clusterdash: {error}")
    follower.close()
    record.wait_for_requeue(run.state)
    return run.state.finished.exit_status if run.state.finished else 1


sys.exit(main())

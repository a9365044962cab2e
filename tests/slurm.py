"""The lab's Slurm."""

import contextlib
import re


def configure(lab, *lines):
    with (lab.directory / "slurm/slurm.conf").open("a") as conf:
        conf.write("".join(line + "\n" for line in lines))
    lab("run", "scontrol", "reconfigure")


def set_kill_wait(lab, seconds):
    conf = lab.directory / "slurm/slurm.conf"
    conf.write_text(re.sub(r"KillWait=\d+", f"KillWait={seconds}", conf.read_text()))
    configure(lab)


def start_slurm(lab, gpu_type=""):
    """With no ssh to its nodes, and a scheduler that does not wait for more jobs to come."""
    epilog = lab.directory / "epilog"
    epilog.write_text(f"#!/bin/sh\nwhile test -e {epilog}.waits; do /bin/sleep 0.1; done\n")
    epilog.chmod(0o755)
    scheduler = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1"
    lab("slurm", gpu_type, scheduler, f"Epilog={epilog}")
    (lab.home("head") / ".ssh/id_ed25519").rename(lab.home("head") / ".ssh/unused")


@contextlib.contextmanager
def completing(lab):
    """Meanwhile a job that ends stays in the state COMPLETING, as it does during a site's slow epilog."""
    (mark := lab.directory / "epilog.waits").touch()
    try:
        yield
    finally:
        mark.unlink()


def allocate(lab, user, nodes=2):
    """Put the user inside an allocation."""
    start_slurm(lab)
    granted = user.shell("salloc", f"-N{nodes}", "--no-shell", "--no-kill").stderr
    job = re.search(r"allocation (\d+)", granted)[1]
    user.env.update(SLURM_JOB_ID=job, SLURM_JOB_NODELIST=f"node[1-{nodes}]", SLURM_LABELIO="1")

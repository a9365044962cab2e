"""From a rank's death to the launcher's exit."""

from functools import partial

from tests.benchmarks.rig import compare, rig

DIES = """
    stamp("up")
    while len(os.listdir("stamps")) < 8: time.sleep(0.01)
    if "5" in map(os.environ.get, ("RANK", "OMPI_COMM_WORLD_RANK", "HOROVOD_RANK")):
        time.sleep(0.5)
        stamp("died")
        os.kill(os.getpid(), 9)
    time.sleep(60)
"""


def main():
    def measure(launcher):
        _, ended = bench.run(bench.command(launcher, 4, 2, script))
        return ended - bench.stamps("died")[0]

    with rig(4) as bench:
        script = bench.script("dies.py", DIES)
        launchers = {name: partial(measure, name) for name in ("clusterdash", "mpirun", "horovodrun")}
        compare("A killed rank ends the job: 4 hosts x 2 ranks", "s", launchers, slow=["horovodrun"])

"""Make the pictures and asciinema casts in this directory: python -m screenshots.make

They show the installed program running real jobs over ssh, on the hosts of tests/tools/lab, which needs root.
Only the GPUs are not real, and each caption says so.
"""

import codecs
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from clusterdash import demo
from screenshots import svg
from tests.gpus import StandIn
from tests.harness import CLUSTERDASH, Terminal, User
from tests.lab import Lab

HERE = Path(__file__).parent
STAND_IN = "real run; the GPUs are stand-ins"
CAST, PICTURE = (120, 34), (160, 44)
PYTHON = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable


class Camera(Terminal):
    def __init__(self, user, lab, size, *args):
        super().__init__([*lab.head, CLUSTERDASH, *args], user.cwd, user.env, size)
        self._frames, self._filmed, self._started = [], 0, time.monotonic()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @property
    def text(self):
        shown = super().text
        if fresh := self.raw[self._filmed :]:
            self._frames.append([round(time.monotonic() - self._started, 2), "o", self._decoder.decode(fresh)])
            self._filmed = len(self.raw)
        return shown

    def linger(self, seconds):
        until = time.monotonic() + seconds
        while self.text and time.monotonic() < until:
            time.sleep(0.02)

    def press(self, keys, expected="", linger=1.0):
        for key in keys:
            self.type(key)
            self.linger(0.06)
        self.expect(expected, timeout=90)
        self.linger(linger)

    def picture(self, name, caption):
        (HERE / f"{name}.svg").write_text(svg.render(self.screen, f"{caption} ({STAND_IN})"), encoding="utf-8")

    def cast(self, name, title):
        header = {"version": 2, "width": self.screen.columns, "height": self.screen.lines}
        lines = [{**header, "title": f"{title} ({STAND_IN})"}, *self._frames]
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        (HERE / f"{name}.cast").write_text(text, encoding="utf-8")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


def prepare(user, lab):
    gpus = StandIn(user.cwd.parent / "gpus", 4)
    gpus.flag(2, "hot", host="node2")
    gpus.flag(1, "ecc", host="node4")
    gpus.install(lab)
    shutil.copy(HERE / "train.py", user.cwd)
    shutil.copy(Path(demo.__file__).with_name("train.py"), user.cwd / "model.py")
    user.env["COLORTERM"] = "truecolor"
    return gpus


def failure(film):
    with film(CAST, "--hosts", "node[1-2]", "--name", "bad-shard", "train.py", "--bad-shard") as camera:
        camera.press("", "the culprit's log", linger=4)
        camera.picture("failure", "A failure, explained")
        camera.press("e", linger=3)
        camera.cast("failure", "A failure, explained")


def launch(film):
    with film(PICTURE, "--nnodes", "3:4", "--grace", "1") as camera:
        camera.press("", "not checked")
        camera.press("# four to train, and a spare\rnode[1-4] slots=4\rnode5 slots=4", "5 hosts")
        camera.press("\x14", "node5  4     ✓", linger=1.5)
        camera.press("\ttrain.py", "RANK=0", linger=2)
        camera.picture("launch", "The launch screen")
        camera.press("\r", "16 running", linger=5)
        camera.cast("launch", "From nothing to a running job")
        camera.press("", "step  2", linger=8)
        camera.picture("run", "clusterdash: 16 ranks on 4 hosts")
        for key, name, caption in (("3", "gpus", "GPUs and hosts"), ("4", "charts", "Charts, read from the logs")):
            camera.press(key, linger=1.5)
            camera.picture(name, caption)


def recovery(film, lab):
    with film(CAST, "attach") as camera:
        camera.press("", "16 running", linger=2)
        camera.press("2", "NODE RANK", linger=2)
        lab("cut", "node3")
        camera.press("", "† dead")
        camera.press("", "round 1  restarts 1/3  world 16", linger=3)
        camera.picture("rendezvous", "A host is lost, and the spare takes its place")
        camera.press("1f", "resumed at", linger=3)
        camera.picture("folded", "The folded log: each line once")
        camera.cast("recovery", "Losing a host, and recovering")
        camera.press("fT", "type to narrow")
        camera.press("dayl\r", linger=2)
        camera.picture("daylight", "The daylight theme")
        lab("heal", "node3")


def top(film, lab, gpus):
    """Beside the job: two colleagues' programs, and a rank that has lost its launcher."""
    rank = "TORCHELASTIC_RUN_ID=none MASTER_ADDR=node5 MASTER_PORT=29500 RANK=1"
    with open(lab.directory / "node5/passwd", "a") as passwd:
        passwd.write("alice:x:4001:4001::/:/bin/sh\nbob:x:4002:4002::/:/bin/sh\n")
    gpus.flag(1, "idle", host="node5")
    for gpu, uid, variables, command in (
        (0, 4001, "", "python serve.py --port 8000 --api-key 0123456789abcdef"),
        (1, 4002, rank, "python sweep.py --seed 3"),
    ):
        waits = f"bash -c 'exec -a \"{command}\" cat <>/tmp/{uid}' >/dev/null 2>&1"
        line = f"mkfifo -m 666 /tmp/{uid}; {variables} setpriv --reuid {uid} {waits} & echo $!"
        gpus.flag(gpu, "pids", lab("on", "node5", "env", "-C", "/", "sh", "-c", line), "node5")
    with film(PICTURE, "top", "--hosts", "node[1-5]") as camera:
        camera.press("", "of 20 GPUs", linger=25)
        camera.picture("top", "clusterdash top")
        camera.press("q")
    for flag in gpus.folder.glob("node5.*"):  # it is the job's spare
        flag.unlink()


def main():
    if os.geteuid():
        sys.exit("screenshots: the lab's hosts are network namespaces, which takes root.")
    with Lab(5) as lab, tempfile.TemporaryDirectory(dir="/var/tmp", prefix="demo-") as directory:
        user = User(Path(directory), lab.head, PYTHON)
        with contextlib.ExitStack() as stack:
            stack.callback(user.clean_up)
            gpus = prepare(user, lab)

            def film(size, *args):
                return Camera(user, lab, size, *args)

            failure(film)
            (user.cwd / "checkpoint.json").unlink()
            for held in gpus.folder.glob("*.pids"):  # a stand-in does not see its process end
                held.unlink()
            launch(film)
            top(film, lab, gpus)
            recovery(film, lab)


if __name__ == "__main__":
    main()

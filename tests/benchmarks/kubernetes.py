"""From the command to the first rank's line, beside a bare `kubectl apply` of the same ranks."""

import json
import subprocess
import time
from functools import partial

from tests.benchmarks.rig import compare, rig
from tests.harness import CLUSTERDASH, wait_for
from tests.kube import NAMESPACE, PODS, Kube

HOSTS, EACH = 2, 4
RANK = "print('up')"
# kubectl cannot wait for a log, and refuses to follow that of a pod which has not started.
BARE = """
kubectl apply -f pods.json >/dev/null
kubectl wait --for=condition=Ready pod/bare-0 >/dev/null
kubectl logs --follow bare-0
"""


def bare_pods():
    ranks = f'for rank in $(seq {EACH}); do python3 -uc "{RANK}" & done; sleep 2'
    container = {"name": "job", "image": "lab/python:1", "command": ["sh", "-c", ranks]}
    spec = {"restartPolicy": "Never", "containers": [{**container, "resources": {"limits": {"nvidia.com/gpu": EACH}}}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": spec}
    pods = [{**pod, "metadata": {"name": f"bare-{number}"}} for number in range(HOSTS)]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})


def first_line(bench, kube, line):
    process, began = bench.start(line, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)
    with process:
        said, seconds = process.stdout.readline(), time.time() - began
        process.communicate()
    assert b"up" in said, said
    kube("delete", "pods", "--all", "--grace-period=1")
    wait_for(lambda: not kube.pods())
    # A kubelet looks at its containers once a second, and the deletion has just put us in step with that.
    time.sleep(next(PHASES) % 1)
    return seconds


PHASES = (number * 0.381 for number in range(1000))


def main():
    with rig(HOSTS) as bench:
        kube = Kube(bench.lab)
        kube.admit(bench.user)
        kube("create", "role", "logs", "--verb=get", "--resource=pods/log")
        kube("create", "rolebinding", "logs", "--role=logs", f"--serviceaccount={NAMESPACE}:me")
        bench.user.write("pods.json", bare_pods())
        bench.user.write("bare.sh", BARE)
        bench.user.write("rank.py", RANK)
        lines = {
            "kubectl apply, wait and logs": "sh bare.sh",
            "clusterdash": f"{CLUSTERDASH} --no-tui {' '.join(PODS)} --nnodes {HOSTS} --nproc-per-node {EACH} rank.py",
        }
        contenders = {name: partial(first_line, bench, kube, line) for name, line in lines.items()}
        compare(f"Kubernetes, {HOSTS} pods of {EACH} ranks: to the first line", "s", contenders, rounds=11)


if __name__ == "__main__":
    main()

"""A user of the lab's Kubernetes, who has only the rights that the docs list."""

import json
import re
from pathlib import Path

from tests.lab import FRAMEWORKS

BIN = FRAMEWORKS / "kubernetes/bin"
NAMESPACE = "team"
PODS = ("--transport", "kubernetes", "--image", "lab/python:1")
TWO_PODS = (*PODS, "--nnodes", "2", "--nproc-per-node", "1", "--pod-gpus", "3")  # too large to share a node
ROLE, RESTRICTED = re.findall(r"(?s)```yaml\n(.*?)```", (Path(__file__).parents[1] / "docs/kubernetes.md").read_text())


class Kube:
    """Calling it runs kubectl as the administrator."""

    def __init__(self, lab):
        self.lab = lab
        lab.containers("kube")
        self.add_namespace(NAMESPACE)
        self("create", "serviceaccount", "me")
        self._token = self("create", "token", "me").strip()

    def __call__(self, *args, **options):
        return self.lab("run", str(BIN / "kubectl"), "--namespace", NAMESPACE, *args, **options)

    def create(self, text, namespace=NAMESPACE):
        (path := self.lab.directory / "manifest").write_text(text)
        self("create", "-f", str(path), "--namespace", namespace)

    def add_namespace(self, name, role=ROLE):
        self("create", "namespace", name)
        self.create(role, name)
        self("create", "rolebinding", "me", "--role=clusterdash", f"--serviceaccount={NAMESPACE}:me", "-n", name)
        self("wait", "--for=create", "serviceaccount/default", "-n", name)

    def admit(self, user):
        config = json.loads((self.lab.directory / "kube/config").read_text())
        config["users"][0]["user"]["token"] = self._token
        lab = config["contexts"][0]["context"]
        config["contexts"] = [
            {"name": "lab", "context": {**lab, "namespace": NAMESPACE}},
            {"name": "other", "context": {**lab, "namespace": "default"}},
        ]
        (path := user.cwd.parent / "kubeconfig").write_text(json.dumps(config))
        user.env.update(KUBECONFIG=str(path), PATH=f"{BIN}:{user.env['PATH']}")

    def pods(self):
        """Of clusterdash, in any namespace."""
        return json.loads(self("get", "pods", "-A", "-l", "clusterdash/run", "-o", "json"))["items"]

    def pod(self, host):
        (found,) = [pod for pod in self.pods() if pod["metadata"]["labels"]["clusterdash/host"] == host]
        return found

    def name(self, host):
        return self.pod(host)["metadata"]["name"]

"""--transport kubernetes: where the pods go, and the manifest that each is made from."""

from __future__ import annotations

import importlib
import json
import os
import re
import subprocess
from collections.abc import Mapping
from typing import Any

from clusterdash.errors import InputError
from clusterdash.hosts.connection import Pods
from clusterdash.hosts.model import Host
from clusterdash.hosts.mounts import split_mount
from clusterdash.job.model import Job
from clusterdash.job.options import OPTIONS, Settings
from clusterdash.system import pod, scripts

GPU = "nvidia.com/gpu"
_KEEP = 72 * 3600  # a laptop may stay shut for a weekend
_KEEP_UNATTENDED = 3600  # as in CI, where nobody comes back
_TIME_TO_COPY = 120  # seconds that an evicted pod gets beyond the ranks' grace
_NOT_FOR_PODS = ("host_discovery_script", "include", "exclude", "gpus", "via", "rdzv_endpoint", "node_rank")
_REMEDY = "Give --nnodes and --nproc-per-node. To choose nodes, put a nodeSelector in --pod-template."
_SEND_OWN_DIRECTORY = "Leave out --cwd to send this directory. The job can still write to the volume."
_SCRATCH = {"emptyDir", "ephemeral"}
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def with_hosts(settings: Settings) -> Settings:
    if rival := next((key for key in _NOT_FOR_PODS if key in settings), None):
        remedy = "Use --detach: the pods go on while your machine is off." if rival == "via" else _REMEDY
        raise InputError(f"--transport kubernetes cannot go with --{OPTIONS[rival].name}", remedy)
    hosts = {} if "hostfile" in settings else {"hosts": f"pod-[1-{settings.get('nnodes', [1])[-1]}]"}
    return {"python": "python3", **hosts, **settings}


def is_pod(host: Host) -> bool:
    return bool(re.fullmatch(r"pod-[0-9]{1,9}", host.full_name)) and not host.cwd


def with_pods(job: Job, environ: Mapping[str, str]) -> Job:
    """The code is synced, unless the working directory is on a volume."""
    if not all(map(is_pod, job.hosts)):  # as when run again
        raise InputError("--transport kubernetes makes its own pods, so it takes no hosts", _REMEDY)
    if job.start_method == "fork":
        raise InputError("pods cannot be forked from this process. Use another start_method.")
    template = {}
    if job.pod_template:
        from clusterdash.job.pod_template import read  # yaml is slow to import

        template = read(job.pod_template)
    manifest = _manifest(job, template)
    on_volume = _is_on_volume(job.cwd, manifest["spec"])
    sync = job.sync or not on_volume
    if sync and not os.path.isdir(os.path.expanduser(job.cwd)):
        if on_volume:
            raise InputError(f"--sync cannot send code to {job.cwd}, which is on a volume", _SEND_OWN_DIRECTORY)
        raise InputError(
            f"--cwd {job.cwd} is neither a directory here, which would be sent, nor on a volume of the pods",
            "Check the path, or add a --mount for it.",
        )
    context, namespace = _place(job, template.get("metadata", {}).get("namespace"), environ)
    files = os.pathsep.join(map(os.path.abspath, filter(None, environ.get("KUBECONFIG", "").split(os.pathsep))))
    pods: Pods = {"kubeconfig": files, "context": context, "namespace": namespace, "manifest": manifest}
    image = manifest["spec"]["containers"][0]["image"]
    # A new pod is given the files of the one that it replaces, so rank 0 finds its checkpoints there.
    return job._replace(pods=pods, image=image, sync=sync, allow_rank0_move=job.allow_rank0_move or sync)


def _place(job: Job, in_template: str | None, environ: Mapping[str, str]) -> tuple[str, str]:
    """The context and namespace as they are now. The context is empty where kubectl uses its own pod's account."""
    argv, pipe = ["kubectl", "config", "view", "--output=json"], subprocess.PIPE
    try:
        kubectl = subprocess.Popen(argv, env=environ, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True)
    except OSError:
        raise InputError("--transport kubernetes needs the program kubectl. Install it, or add it to PATH.") from None
    if len(job.hosts) > 1:
        importlib.import_module("clusterdash.job.certificates")  # --sync needs it next, and it is as slow as kubectl
    output, complaint = kubectl.communicate()
    try:
        config = json.loads(output)
    except ValueError:
        raise InputError(f"kubectl cannot read its configuration: {complaint.strip()[-300:]}") from None
    contexts = {one["name"]: one["context"] for one in config.get("contexts") or ()}
    context, default = job.kube_context or config.get("current-context", ""), "default"
    if not context and "KUBERNETES_SERVICE_HOST" in environ:
        from clusterdash.files import read_text

        default = read_text("/var/run/secrets/kubernetes.io/serviceaccount/namespace", "namespace file").strip()
    elif context not in contexts:
        problem = f"kubectl has no context {context!r}" if context else "kubectl has no current context"
        raise InputError(problem, "Give --kube-context one of those that `kubectl config get-contexts` lists.")
    namespace = job.namespace or in_template or contexts.get(context, {}).get("namespace") or default
    if not re.fullmatch(_DNS_LABEL, str(namespace)):
        raise InputError(f"{str(namespace)[:80]!r} cannot be a namespace. Use lower-case letters, digits and dashes.")
    return context, namespace


def _manifest(job: Job, template: Mapping[str, Any]) -> dict[str, Any]:
    """It holds nothing of the job's command or variables, which travel to the agent."""
    spec = template.get("spec", {})
    own, *others = spec.get("containers") or [{}]
    if not (image := job.image or own.get("image")):
        raise InputError("--transport kubernetes needs an image with Python in it. Name one with --image.")
    resources, gpus = _resources(job, own.get("resources", {}))
    volumes, mounts = _volumes(job, own.get("volumeMounts", []))
    variables = {pod.VARIABLE: pod.DIRECTORY, "CLUSTERDASH_DATA_HOME": pod.DIRECTORY}  # its user may have no home
    variables |= {"CLUSTERDASH_GPUS": str(gpus)} if gpus else {}
    container = {
        "name": "job",
        **own,
        "image": image,
        "command": pod.command(job.pod_keep or (_KEEP if job.unattended_timeout is None else _KEEP_UNATTENDED)),
        "args": [],
        "env": [*own.get("env", ()), *({"name": name, "value": value} for name, value in variables.items())],
        "resources": resources,
        "volumeMounts": mounts,
    }
    tolerations = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}] * (GPU in resources["limits"])
    metadata = template.get("metadata", {})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {key: metadata.get(key, {}) for key in ("labels", "annotations")},
        "spec": {
            "automountServiceAccountToken": "serviceAccountName" in spec,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": int(job.grace) + _TIME_TO_COPY,
            **spec,
            "restartPolicy": "Never",
            "containers": [container, *others],
            "volumes": [*spec.get("volumes", ()), *volumes],
            "tolerations": [*spec.get("tolerations", ()), *tolerations],
        },
    }


def _resources(job: Job, given: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """With the number of GPUs. The template may ask for another kind, such as amd.com/gpu."""
    limits = dict(given.get("limits", {}))
    kind = next((name for name in limits if name.endswith("/gpu") or name.startswith("nvidia.com/")), None)
    if job.pod_gpus is not None:
        gpus = job.pod_gpus
    elif kind:
        gpus = int(limits[kind]) if str(limits[kind]).isdigit() else 0
    elif "claims" in given:
        gpus = 0
    elif job.nproc_per_node in ("gpu", "auto"):
        raise InputError(f"--nproc-per-node {job.nproc_per_node} does not say how many GPUs to ask for. Give a number.")
    else:
        gpus = 0 if job.nproc_per_node == "cpu" else _ranks_a_pod(job)
    if gpus or kind:
        limits[kind or GPU] = gpus
    requests = {name: amount for name, amount in given.get("requests", {}).items() if name != (kind or GPU)}
    return {**given, "limits": limits, "requests": requests}, gpus


def _ranks_a_pod(job: Job) -> int:
    if given := job.ranks_a_host or max(host.slots or 0 for host in job.hosts):
        return given
    words = [] if job.start_method else ["python"] * job.use_python + list(job.command)
    if launcher := scripts.read(words, os.path.expanduser(job.cwd), "")["launcher"]:
        raise InputError(
            f"the command starts its ranks with {launcher}, so we cannot tell how many GPUs a pod needs",
            "Add --pod-gpus N, or --pod-gpus 0 for a job without GPUs.",
        )
    return 1


def _volumes(job: Job, given: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Our own volumes, and all of the container's mounts."""
    wanted: list[tuple[str, dict[str, Any], bool]] = []
    for source, target, read_only in map(split_mount, job.mounts):
        if source.startswith("/"):  # with no type, a mistyped path would be created on the node
            wanted.append((target, {"hostPath": {"path": source, "type": "Directory"}}, read_only))
        elif re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", source):
            wanted.append((target, {"persistentVolumeClaim": {"claimName": source}}, read_only))
        else:
            raise InputError(f"--mount {source}: give a node's path from /, or the name of a PersistentVolumeClaim.")
    wanted.append((pod.DIRECTORY, {"emptyDir": {}}, False))
    if "/dev/shm" not in [*(one.get("mountPath") for one in given), *(one[0] for one in wanted)]:
        wanted.append(("/dev/shm", {"emptyDir": {"medium": "Memory"}}, False))
    sources: list[dict[str, Any]] = []  # a claim that is listed twice would never be mounted
    mounts = list(given)
    for target, volume, read_only in wanted:
        sources += [volume] * (volume not in sources)
        mounts.append({"name": f"clusterdash-{sources.index(volume)}", "mountPath": target, "readOnly": read_only})
    return [{"name": f"clusterdash-{number}", **volume} for number, volume in enumerate(sources)], mounts


def _is_on_volume(path: str, spec: Mapping[str, Any]) -> bool:
    """One that outlasts the pod."""
    lasting = {one.get("name") for one in spec["volumes"] if _SCRATCH.isdisjoint(one)}
    targets = [str(one.get("mountPath")) for one in spec["containers"][0]["volumeMounts"] if one.get("name") in lasting]
    return any(f"{path}/".startswith(target.rstrip("/") + "/") for target in targets)

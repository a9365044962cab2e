"""Reading --pod-template. Only what we build on is checked here: Kubernetes checks the rest."""

from __future__ import annotations

import json
from typing import Any

import yaml

from clusterdash.errors import InputError
from clusterdash.files import read_text
from clusterdash.job.jobfile import compose
from clusterdash.job.secrets import looks_secret

_MOST_VALUES = 20_000  # aliases can multiply a small file
_CONTAINER = {"env": [{}], "volumeMounts": [{}], "resources": {"limits": {}, "requests": {}}}
_SHAPE = {
    "metadata": {"labels": {}, "annotations": {}},
    "spec": {"containers": [_CONTAINER], "initContainers": [_CONTAINER], "volumes": [{}], "tolerations": [{}]},
}
_OURS = {  # by field: why a template cannot set it
    "command": "The job's command is the one that you give clusterdash",
    "args": "The job's command is the one that you give clusterdash",
    "hostPID": "The pod's first process must be ours",
    "shareProcessNamespace": "The pod's first process must be ours",
}


def read(path: str) -> dict[str, Any]:
    root = compose(text := read_text(path, "pod template"), path)
    if not isinstance(root, yaml.MappingNode) or "spec" not in (fields := _fields(root)):
        raise InputError(f"{path}:1: expected a Pod, with its settings under `spec:`.")
    _check_size(root, path)
    if "kind" in fields and fields["kind"].value != "Pod":
        raise _at(path, fields["kind"], "expected `kind: Pod`. Of a Job, give only what is under `template:`.")
    _check(root, _SHAPE, path)
    spec = _fields(fields["spec"])
    first = _fields(spec["containers"].value[0]) if "containers" in spec and spec["containers"].value else {}
    for name, node in {**spec, **first}.items():
        if name in _OURS and node.value != "false":
            raise _at(path, node, f"leave out `{name}`. {_OURS[name]}.")
    try:
        return dict(json.loads(json.dumps(yaml.safe_load(text), default=str)))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path}: this cannot be a Pod: {' '.join(str(error).split())[:200]}") from None


def _fields(node: yaml.Node) -> dict[str, yaml.Node]:
    return {str(key.value): value for key, value in node.value}


def _at(path: str, node: yaml.Node, problem: str) -> InputError:
    return InputError(f"{path}:{node.start_mark.line + 1}: {problem}")


def _check_size(root: yaml.Node, path: str) -> None:
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.CollectionNode):
            nodes += [one for item in node.value for one in (item if isinstance(item, tuple) else [item])]
        if len(nodes) > _MOST_VALUES:
            raise InputError(f"{path}: a pod template can have at most {_MOST_VALUES:,} values.")


def _check(node: yaml.Node, shape: Any, path: str) -> None:
    if isinstance(shape, list):
        if not isinstance(node, yaml.SequenceNode):
            raise _at(path, node, "expected a list here, with `- ` before each item.")
        for item in node.value:
            _check(item, shape[0], path)
        return
    if not isinstance(node, yaml.MappingNode):
        raise _at(path, node, "expected `name: value` lines here.")
    fields = _fields(node)
    if fields.keys() >= {"name", "value"} and looks_secret(str(fields["name"].value), str(fields["value"].value)):
        remedy = "Pass it with --env NAME, or from a Secret with `valueFrom`."
        raise _at(path, node, f"this seems to be a secret, and others can read a pod's settings. {remedy}")
    for name in fields.keys() & shape.keys():
        _check(fields[name], shape[name], path)

"""YAML job files, whose keys are the options' names."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable

import yaml

from clusterdash.errors import InputError, did_you_mean
from clusterdash.files import read_text
from clusterdash.hosts.read import parse_list
from clusterdash.job.options import OPTIONS, Settings

_LOCAL_PATHS = ("hostfile", "log_dir", "ssh_config", "ssh_identity", "cwd", "pod_template")
_COMMA_LISTS = ("hosts", "include", "exclude", "ranks", "stdin", "network_interfaces")


class _Misplaced(InputError):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(message)
        self.line = node.start_mark.line + 1


def read_job_file(path: str) -> Settings:
    root = compose(read_text(path, "job file"), path)
    if root is None:
        return {}
    settings: Settings = {}
    try:
        if not isinstance(root, yaml.MappingNode):
            raise _Misplaced(root, "expected `option: value` lines, such as `hosts: gpu[1-4]`.")
        for key_node, node in root.value:
            key = _scalar(key_node).lower().replace("-", "_").lstrip("_")
            if key not in OPTIONS and key not in _OWN_KEYS:
                hint = did_you_mean(key, [option.name for option in OPTIONS.values()] + ["command"])
                raise _Misplaced(key_node, f"unknown option {key[:80]!r}.{hint or ' See clusterdash --help-all.'}")
            if key == "per_host" and not isinstance(node, yaml.ScalarNode):  # else it is the switch
                key = "host_settings"
            if key in settings:
                raise _Misplaced(key_node, f"{key_node.value} is given twice. Keep one.")
            if not _is_null(node):
                settings[key] = _OWN_KEYS[key](node) if key in _OWN_KEYS else _value(key, node)
    except _Misplaced as error:
        raise InputError(f"{path}:{error.line}: {error}") from None
    for key in _LOCAL_PATHS:
        if key in settings and not settings[key].startswith("~"):
            settings[key] = os.path.normpath(os.path.join(os.path.dirname(path), settings[key]))
    return settings


def compose(text: str, path: str) -> yaml.Node | None:
    """Nodes, not values: they keep their lines, `2:4` and `no` stay text, and aliases are never multiplied out."""
    try:
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = "'\\t'" in str(error.problem)
        remedy = "Use spaces: YAML allows no tabs here." if tabs else "Check the indentation, and quote odd values."
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}. {remedy}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path}: this is not a YAML job file. Write `option: value` lines, in UTF-8.") from None
    return root


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None and node.value in ("", "~", "null")


def _scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise _Misplaced(node, "expected a single value here. Quote it if it holds ': ', '[' or '{'.")
    if re.search("[\0\ud800-\udfff]", node.value):
        raise _Misplaced(node, "a value cannot hold a NUL character or half a surrogate pair. Remove it.")
    return str(node.value)


def _command(node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [_scalar(item) for item in node.value]
    line = _scalar(node)
    try:
        return shlex.split(line.replace("\\\n", " "))
    except ValueError as error:
        raise _Misplaced(node, f"command: {error}. Fix the quotes, or write the command as a list.") from None


def _host_settings(node: yaml.Node) -> dict[str, dict[str, str]]:
    """By host name, in lower case."""
    example = "expected hosts with their own settings, such as `gpu[1-2]: {python: /opt/ml/bin/python, cwd: /data}`."
    if not isinstance(node, yaml.MappingNode):
        raise _Misplaced(node, example)
    found: dict[str, dict[str, str]] = {}
    for names, own in node.value:
        if not isinstance(own, yaml.MappingNode):
            raise _Misplaced(own, example)
        for key, _ in own.value:
            if _scalar(key) not in ("python", "cwd"):
                raise _Misplaced(
                    key, f"only python and cwd can differ by host, not {key.value[:80]!r}. Set that for all hosts."
                )
        try:
            hosts = parse_list(_scalar(names), "per-host").hosts
        except InputError as error:
            raise _Misplaced(names, str(error)) from None
        for host in hosts:
            found.setdefault(host.name.lower(), {}).update((key.value, _scalar(value)) for key, value in own.value)
    return found


_OWN_KEYS: dict[str, Callable[[yaml.Node], object]] = {"command": _command, "host_settings": _host_settings}


def _value(key: str, node: yaml.Node) -> object:
    option = OPTIONS[key]
    items: list[tuple[yaml.Node, str]]
    if isinstance(node, yaml.MappingNode) and key in ("env", "ssh_option"):
        items = [
            (name, _scalar(name) + ("" if _is_null(value) else "=" + _scalar(value))) for name, value in node.value
        ]
    elif isinstance(node, yaml.SequenceNode) and option.repeats:
        items = [(item, _scalar(item)) for item in node.value]
    elif isinstance(node, yaml.SequenceNode) and key in _COMMA_LISTS:
        items = [(node, ",".join(map(_scalar, node.value)))]
    else:
        items = [(node, _scalar(node))]
    parsed = []
    for place, text in items:
        try:
            parsed.append(option.parse(text))
            if key == "hosts":
                parse_list(text, "in the list")
        except InputError as error:
            raise _Misplaced(place, f"{option.name}: {error}") from None
    return parsed if option.repeats else parsed[0]

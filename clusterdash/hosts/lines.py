"""The line dialects: DeepSpeed, Open MPI, MPICH, Horovod, Slurm and pdsh. One grammar covers them all."""

from __future__ import annotations

import re

from clusterdash.errors import InputError, did_you_mean
from clusterdash.hosts import names
from clusterdash.hosts.model import MAX_HOSTS, MAX_SLOTS, Host, HostList

MAX_LINE_LENGTH = 1 << 17
MAX_COLON_COUNT = 256  # above this, `host:N` is far more likely a port
_KEYS = {
    "slots": "slots",
    "cpu": "slots",
    "count": "slots",
    "max_slots": "max_slots",
    "max-slots": "max_slots",
    "port": "port",
    "user": "user",
    "username": "user",
    "binding": "binding",
}


class LineReader:
    """Collects hosts line by line, adding up repeats."""

    def __init__(self) -> None:
        self._hosts: dict[object, Host] = {}
        self._counted: dict[object, str] = {}  # where each host's count was given
        self._excluded: dict[str, str] = {}
        self._dialects: set[str] = set()
        self._warnings: list[str] = []
        self._mentions = 0

    def add_file(self, text: str, path: str) -> None:
        in_comment = False
        for number, line in enumerate(text.replace("\ufeff", "").split("\n"), 1):  # files joined by cat keep their BOMs
            if in_comment:
                line = "/*" + line
            line, *comment = re.split(r"(#|//|/\*)", re.sub(r"/\*.{0,2000}?\*/", " ", line), maxsplit=1)
            in_comment = comment[:1] == ["/*"]
            self.add_line(line, f"{path}:{number}")
        if in_comment:
            raise InputError(f"{path}: a /* comment is never closed. End it with */.")

    def add_line(self, line: str, where: str) -> None:
        try:
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(f"the line is over the limit of {MAX_LINE_LENGTH:,} characters. Use ranges.")
            self._add_line(" ".join(line.split()), where)
        except InputError as error:
            raise InputError(f"{where}: {error}\n    {line.strip()[:200]}") from None

    def result(self, source: str) -> HostList:
        known = {host.name.lower() for host in self._hosts.values()}
        for name, where in self._excluded.items():
            if name not in known:
                raise InputError(f"{where}: cannot leave out {name}, which is not listed. Remove it or fix its name.")
        hosts = [host for host in self._hosts.values() if host.name.lower() not in self._excluded]
        if not hosts:
            raise InputError(f"{source} names no hosts. List one per line, such as: gpu-a slots=8")
        return HostList(hosts, " and ".join(sorted(self._dialects)) or "host names", warnings=self._warnings)

    def _add_line(self, line: str, where: str) -> None:
        line = re.sub(r" ?([=:]) (?=[0-9]+\b(?![.:]))| ?(=) ?", r"\1\2", line)
        first_option = re.search(r"(?<![^ ,])[^ ,=]*=", line)
        cut = first_option.start() if first_option else len(line)
        words = names.split_outside_brackets(line[:cut], " ,")
        options = self._options(line[cut:], where)
        if options and not words:
            raise InputError("the host name is missing. Start the line with it: gpu-a slots=8")
        if len(words) > 1 and "," not in line and [names.is_ip_address(word) for word in words[:2]] == [True, False]:
            raise InputError(
                "an address and then a name, as in /etc/hosts. Keep one, or separate two hosts with a comma."
            )
        for word in words:
            if word[0] in "-^":
                self._excluded.update((name.lower(), where) for name in self._expand(word[1:]))
            elif len(words) > 1 and (word.isdigit() or word.partition(":")[0].lower() in ("slots", "port")):
                raise InputError(f"{word!r} is not a host. Give a count as slots=N and an ssh port as port=N.")
            else:
                self._add_word(word, options, where)

    def _options(self, text: str, where: str) -> dict[str, str]:
        options: dict[str, str] = {}
        unknown = []
        for word in text.split():
            key, equals, value = word.partition("=")
            if equals and key.lower() in _KEYS:
                if _KEYS[key.lower()] in options:
                    raise InputError(f"{key}= is given twice. Put each host on a line of its own.")
                options[_KEYS[key.lower()]] = value.rstrip(",")
            elif equals and ((hint := did_you_mean(key.lower(), _KEYS)) or "slots" not in options):
                raise InputError(f"unknown key {key[:80]!r}.{hint} The keys are slots, max_slots, port and user.")
            else:
                unknown.append(word)
        if unknown:  # DeepSpeed allows any text after the count
            self._warnings.append(f"{where}: ignored {' '.join(unknown)[:80]!r}; start a comment with #")
        return options

    def _add_word(self, word: str, options: dict[str, str], where: str) -> None:
        if re.match(r"ssh:\D", word):  # pdsh's way to name its transport
            word = word[4:]
        user, rest = names.split_user(word)
        if "user" in options:
            user, _ = names.split_user(options["user"] + "@")
        pattern, suffix = names.split_suffix(rest)
        slots = self._slots(pattern, suffix, options)
        port = _number("port", options["port"], 65535) if "port" in options else None
        for name in self._expand(pattern):
            self._add_host(Host(name, user, port, slots, maybe_port=suffix == "22" and port is None), where)

    def _slots(self, pattern: str, suffix: str | None, options: dict[str, str]) -> int | None:
        counts = {key: _number(key, options[key], MAX_SLOTS) for key in ("slots", "max_slots") if key in options}
        if counts.get("slots", 0) > counts.get("max_slots", MAX_SLOTS):
            raise InputError("max_slots is below slots. Raise it or remove it.")
        if suffix is None:
            if counts:
                self._dialects.add("slots= (DeepSpeed, Open MPI)")
            return counts.get("slots", counts.get("max_slots"))
        number = _number("the count after ':'", suffix, 65535)
        if counts or number > MAX_COLON_COUNT:
            raise InputError(
                f"the number after ':' counts ranks, and {number} looks like a port. "
                f"For an ssh port, write: {pattern} port={number}"
            )
        self._dialects.add("host:N (MPICH, Horovod)")
        return number

    def _expand(self, pattern: str) -> list[str]:
        expanded = names.expand(pattern)
        if "[" in pattern:
            self._dialects.add("ranges (Slurm, pdsh)")
        self._mentions += len(expanded)
        if self._mentions > 16 * MAX_HOSTS:
            raise names.too_many_hosts()
        return expanded

    def _add_host(self, host: Host, where: str) -> None:
        key = host.identity
        if host.slots is not None:
            if key in self._counted:
                other = "" if self._counted[key] == where else f" at {self._counted[key]}"
                raise InputError(f"{host.name} already has a count{other}. Keep one of the two.")
            self._counted[key] = where
        if earlier := self._hosts.get(key):
            host = earlier._replace(slots=(earlier.slots or 1) + (host.slots or 1))
        self._hosts[key] = host
        if len(self._hosts) > MAX_HOSTS:
            raise names.too_many_hosts()


def _number(what: str, text: str, highest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= highest:
        raise InputError(f"{what} must be a whole number from 1 to {highest}, not {text[:80]!r}.")
    return int(text)

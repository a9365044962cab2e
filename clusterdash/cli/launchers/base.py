"""What the translations share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from clusterdash.errors import InputError
from clusterdash.job.options import OPTIONS, Option, Settings
from clusterdash.job.slurm import allocation
from clusterdash.tuples import NamedTuple


class Invocation:
    """One command line being translated."""

    def __init__(
        self, given: Settings, words: list[str], ours: Settings, environ: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self.given, self.ours, self.environ, self.say = given, ours, environ, say
        self.separated = words[:1] == ["--"]
        self.words = words[self.separated :]  # the command
        self.settings: Settings = {}  # what its flags say
        self.defaults: Settings = {}  # what its launcher does unasked; our own options win over these

    @property
    def makes_pods(self) -> bool:
        return self.ours.get("transport") == "kubernetes"

    @property
    def hosts_are_to_come(self) -> bool:
        """A scheduler will pick them."""
        submits = (self.ours.get("transport") == "slurm" or "slurm_arg" in self.ours) and (
            "via" in self.ours or not allocation(self.environ)
        )
        return submits or self.makes_pods

    @property
    def hosts_are_ours(self) -> bool:
        return self.hosts_are_to_come or bool(self.ours.keys() & {"hosts", "hostfile", "host_discovery_script"})

    def copy_master(self) -> None:
        """The ranks would wait for ever at an address that is not the first pod's."""
        self.copy("master_addr", "master_port")
        if self.makes_pods and self.settings.pop("master_addr", None):
            self.say("the master address is not needed: the ranks meet at the first pod")

    def copy(self, *same: str, **renamed: str) -> None:
        """Take over flags that mean what one of our options does. `renamed` is ours=theirs."""
        for our_key, their_key in {**{key: key for key in same}, **renamed}.items():
            if their_key in self.given:
                self.settings[our_key] = self.given[their_key]

    def choose_interpreter(self) -> None:
        """By --module and --no-python, which torchrun and deepspeed share."""
        if self.given.get("module") and self.given.get("no_python"):
            raise InputError("--module needs Python, so it cannot go with --no-python. Keep one.")
        self.settings["use_python"] = not self.given.get("no_python")
        if self.given.get("module") and self.words:
            self.words = ["-m", *self.words]


class Launcher(NamedTuple):
    flags: Sequence[Option]
    short: Mapping[str, str]  # other spellings, by the flag's name
    translate: Callable[[Invocation], None]
    regroup: Callable[[list[str]], list[str]] = list  # for flags that take several words


def like(ours: str, theirs: str | None = None) -> Option:
    """A flag that takes what one of our options takes."""
    option = OPTIONS[ours.replace("-", "_")]
    return option._replace(name=theirs or option.name)


def refused(name: str, instead: str) -> Option:
    def refuse(value: str) -> object:
        raise InputError(f"not supported. {instead}")

    return Option(name, "", refuse, "")


def only(name: str, accepted: Sequence[str], instead: str) -> Option:
    """A flag of which some values describe what we do anyway."""

    def check(value: str) -> str:
        if not set(value.lower().split(",")) <= {word.lower() for word in accepted}:
            raise InputError(f"{value[:80]!r} is not supported. {instead}")
        return value.lower()

    return Option(name, "VALUE", check, f"only {', '.join(accepted)}")


def needless(name: str, metavar: str, why: str) -> Option:
    return Option(name, metavar, str, f"accepted; {why}")

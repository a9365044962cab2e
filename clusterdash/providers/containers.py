"""--image on listed hosts: each agent runs in a Docker or Podman container of its own."""

from __future__ import annotations

import re
import time
from collections import defaultdict

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.hosts.names import fold
from clusterdash.providers import container_script
from clusterdash.providers.base import Provider
from clusterdash.transports.base import Prompter, Refusal, Refused

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0  # between reports of a pull
_LAYER = re.compile(r"(?:Copying blob (?:sha256:)?([0-9a-f]{12})\w*|([0-9a-f]{12}):) ?(.*)")
_LAYER_DONE = ("Pull complete", "Already exists", "done", "skipped")
_REMEDIES = (
    (r"permission denied.*(socket|docker API)", "Ask to be added to the group docker, or use Podman"),
    (r"Cannot connect|failed to connect to the docker API", "Start Docker there, or use --container-runtime podman"),
    (r"could not select device driver|CDI", "Install the NVIDIA Container Toolkit there"),
    (r"/bin/sh.*([Nn]o such file|not found)", "Use an image that has /bin/sh and Python"),
    (r"[Ee]xec format error", "Use an image for that host's processor"),
)


class Containers(Provider):
    sets_up_slowly = True  # each step of a login has its own limit, except for the pull of an image
    shows_script = True

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None) -> None:
        super().__init__(settings, prompter)
        self._pulls: dict[str, _Pull] = defaultdict(_Pull)  # by host
        self._report_at, self._pause = 0.0, _FIRST_PAUSE
        self._first_image: tuple[str, str] | None = None  # a host, and the layers of its image
        self._tags: set[str] = set()  # of the agents that we have tried to start

    def around(self, script: str, host: Host, tag: str, returning: bool) -> str:
        is_first = not (returning or tag in self._tags or (self.owner and self.owner.is_resumed))
        self._tags.add(tag)
        return container_script.around(script, self.settings, host, tag, returning, is_first)

    def hear(self, host: Host, line: str) -> None:
        kind, _, text = line.partition(" ")
        name, image = host.full_name, self.settings.image
        if kind == "pull":
            self._pulls[name].add(text)
            self._report_pulls()
        elif kind == "no-home":
            self.say(f"{name} cannot create {text}, so its container's home is read-only. Set XDG_DATA_HOME there")
        elif kind != "alive":
            pull = self._pulls.pop(name, None)
            if kind != "image":
                raise Refused(self._refusal(kind, pull.last_line if pull else text))
            if pull and not self._pulls:
                self.say(f"pulled {image} in {time.monotonic() - pull.began:.0f} s")
            self._first_image = first = self._first_image or (name, text)
            if first[1] != text:
                self.say(f"{name} has another version of {image} than {first[0]}. To make them equal, pull it on both")

    def _report_pulls(self) -> None:
        now = time.monotonic()
        if now < self._report_at:
            return
        self._report_at, self._pause = now + self._pause, min(1.5 * self._pause, _LONGEST_PAUSE)
        slowest = min(self._pulls.values(), key=lambda pull: pull.done)
        progress = f"{slowest.done} of {len(slowest.layers)} layers done, " * bool(slowest.layers)
        spent = now - slowest.began
        self.say(f"pulling {self.settings.image} on {fold(self._pulls)}" + f": {progress}{spent:.0f} s" * (spent > 1))

    def _refusal(self, kind: str, said: str) -> Refusal:
        said = _without_advice(said)
        remedy = next((remedy for pattern, remedy in _REMEDIES if re.search(pattern, said)), "")
        wanted = self.settings.container_runtime or "docker or podman"
        return {
            "no-runtime": Refusal(f"there is no {wanted}", "Install it, or leave out --image"),
            "no-service": Refusal(f"its container runtime does not answer: {said}", remedy),
            "no-source": Refusal(f"there is no {said} to mount", "Create it there, or check --mount"),
            "no-image": Refusal(
                f"it lacks the image {self.settings.image}, and cannot pull it: {said}",
                f"Podman needs the registry in the name, such as docker.io/{self.settings.image}"
                if "short-name" in said
                else "Check the name. For a private image, log in to the registry on that host",
            ),
            "gone": Refusal("its container is gone: it was stopped, or the host restarted", gone=True),
        }.get(kind, Refusal(f"its container did not start: {said}", remedy))


class _Pull:
    def __init__(self) -> None:
        self.began, self.last_line = time.monotonic(), ""
        self.layers: dict[str, bool] = {}  # whether each is there

    @property
    def done(self) -> int:
        return sum(self.layers.values())

    def add(self, line: str) -> None:
        if found := _LAYER.fullmatch(line):
            self.layers[found[1] or found[2]] = found[3].startswith(_LAYER_DONE)
        self.last_line = line or self.last_line


def _without_advice(said: str) -> str:
    """The runtime's own error, without what differs from host to host or points to its --help."""
    lines = [line for line in said.split("\t") if line.strip() and "--help" not in line]
    text = re.sub(r"^(docker: )?(Error( response from daemon)?: )?", "", "; ".join(lines[-2:]))
    return re.sub(r".*(error during container init|unable to start container process): ", "", text).rstrip(". ")

"""Which of ssh's ciphers to offer first. Its own first choice takes several times the processor time of AES-GCM."""

from __future__ import annotations

import os
import re
import subprocess


def options(config: str) -> list[str]:
    """ssh's own ciphers with AES-GCM in front, unless the user's `config` chooses any. None is added or dropped."""
    if re.search(r"(?im)^\s*\"?ciphers", config):
        return []
    try:
        # Asked, since builds differ in what they have, and an ssh before 8.1 refuses `Ciphers=^NAME`.
        defaults = subprocess.run(
            ["ssh", "-G", "-F", os.devnull, "localhost"], stdin=subprocess.DEVNULL, capture_output=True, timeout=2
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.TimeoutExpired):
        return []
    if not (found := re.search(r"(?m)^ciphers (\S+)", defaults)):
        return []
    return ["-o", "Ciphers=" + ",".join(sorted(found[1].split(","), key=lambda name: "-gcm@" not in name))]

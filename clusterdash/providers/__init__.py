"""Getting machines, and giving them back. The scheduling is left to the system that owns them."""

from __future__ import annotations

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.providers.base import Provider
from clusterdash.transports.base import Prompter


def load(settings: ConnectionSettings, prompter: Prompter | None) -> Provider:
    if settings.pods:
        from clusterdash.providers.kubernetes import Kubernetes

        return Kubernetes(settings, prompter)
    if settings.transport == "ray":
        from clusterdash.providers.ray import Ray

        return Ray(settings, prompter)
    if settings.image:
        from clusterdash.providers.containers import Containers

        return Containers(settings, prompter)
    return Provider(settings, prompter)

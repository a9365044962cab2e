"""Carrying out one order of the launching machine's."""

from __future__ import annotations

import json
import sys

from clusterdash.errors import HostError


def main(settings_json: str) -> None:
    order = json.loads(settings_json)
    try:
        if order["type"] == "gateway":
            from clusterdash.agent.via.install import start_gateway

            start_gateway(order["digest"], order["submits"])
        else:
            from clusterdash.agent.via.listener import obey

            obey(order)
    except (HostError, OSError, ImportError) as error:
        sys.exit(str(error))

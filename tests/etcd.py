"""A real etcd."""

import contextlib
import socket
import subprocess
import tempfile

from tests.harness import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


@contextlib.contextmanager
def etcd(url, *flags, prefix=()):
    with tempfile.TemporaryDirectory() as directory, open(f"{directory}/log", "w+") as log:
        peers = f"http://127.0.0.1:{free_port()}"
        urls = ("--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peers)
        with subprocess.Popen(
            [*prefix, "etcd", "--data-dir", f"{directory}/data", *urls, *flags], stderr=log
        ) as server:
            try:
                wait_for(lambda: log.seek(0) or "serving" in log.read(), what=lambda: log.seek(0) or log.read())
                yield server
            finally:
                server.kill()

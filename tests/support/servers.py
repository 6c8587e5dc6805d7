"""Real servers on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serving(command, url, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while True:
                assert server.poll() is None, command
                try:
                    httpx.get(url, trust_env=False)
                    break
                except httpx.HTTPError:
                    time.sleep(0.1)
            yield
        finally:
            server.kill()


@contextmanager
def image_registry(folder, more=""):
    """Debian's docker-registry. Yields its address."""
    if shutil.which("docker-registry") is None:
        pytest.skip("docker-registry is not installed")
    address, settings = f"127.0.0.1:{free_port()}", folder / "registry.yml"
    storage = f"storage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}"
    settings.write_text(f"version: 0.1\n{storage}\nhttp: {{addr: '{address}'}}\n{more}")
    with serving(["docker-registry", "serve", settings], f"http://{address}/v2/"):
        yield address

"""Engines and hosts on which a runtime cannot work."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox.bubblewrap import runtime as bubblewrap
from freshbench.sandbox.docker import network_allowlist


@pytest.fixture
def podman(monkeypatch):
    """A Podman service of our own, in the place of Docker. A socket's path must be short."""
    if shutil.which("podman") is None:
        pytest.skip("podman is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        socket = Path(folder, "socket")
        places = [f"--{name}={folder}/{name}" for name in ("root", "runroot", "tmpdir")]
        command = ["podman", *places, "--storage-driver=vfs", "system", "service", "--time=0", f"unix://{socket}"]
        with subprocess.Popen(command) as service:
            try:
                while not socket.exists():
                    assert service.poll() is None
                    time.sleep(0.1)
                monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
                yield
            finally:
                service.terminate()


def test_podman_is_refused_and_auto_takes_bubblewrap(podman, workspace):
    assert runtime_of(workspace, "auto").name == "local"
    with pytest.raises(InfrastructureError, match="Podman"):
        runtime_of(workspace, "docker")


def test_a_rootless_engine_refuses_an_allowlist(docker, monkeypatch):
    api = docker.runtime.api
    network_allowlist.check_engine(api)
    info = {**api.info(), "SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}
    monkeypatch.setattr(api, "info", lambda: info)
    with pytest.raises(InfrastructureError, match="rootless"):
        network_allowlist.check_engine(api)


@pytest.mark.parametrize("is_restricted", [True, False])
def test_the_apparmor_profile_is_advised_only_where_apparmor_is_the_cause(tmp_path, monkeypatch, is_restricted):
    (tmp_path / "switch").write_text(f"{int(is_restricted)}\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr(bubblewrap, "command_line", lambda *_: ["false"])
    with pytest.raises(InfrastructureError) as found:
        bubblewrap.check_bubblewrap()
    assert ("bwrap-userns-restrict" in found.value.remedy) == is_restricted

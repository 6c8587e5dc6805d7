"""A SOCKS proxy in the environment."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest
from packaging.specifiers import SpecifierSet

from freshbench.ecosystems.python.wheels import download_sdist
from freshbench.model.errors import InfrastructureError
from freshbench.sandbox.registry import Registry
from support.index import Index, sdist
from support.servers import free_port

FLOW = """
import pathlib, sys
from freshbench.pipeline.executors.prefect_server import prefect_server
with prefect_server(pathlib.Path(sys.argv[1])) as server, server.reporting():
    from prefect import flow
    print(flow(lambda: "done", name="test")())
"""


@pytest.fixture(params=["socks5", "socks"])
def scheme(request, monkeypatch):
    """Nothing listens there, so a request that goes through the proxy fails."""
    monkeypatch.setenv("all_proxy", f"{request.param}://127.0.0.1:{free_port()}")
    return request.param


def test_an_index_on_this_machine_is_reached_directly(scheme):
    index = Index()
    index.add(file := sdist("old", "1.0", {}))
    try:
        assert download_sdist(index.url, "old", SpecifierSet(), datetime(2026, 1, 1, tzinfo=UTC)) == file
    finally:
        index.close()


def test_a_registry_client_takes_socks5_and_explains_another_scheme(scheme):
    if scheme == "socks5":
        with Registry("registry.invalid/bench") as registry:
            assert registry.name == "registry.invalid/bench"
    else:
        with pytest.raises(InfrastructureError, match="socks5://"):
            Registry("registry.invalid/bench")


@pytest.mark.builds
def test_the_private_server_works_with_socks5_and_explains_another_scheme(scheme, tmp_path, own_prefect_server):
    done = subprocess.run([sys.executable, "-c", FLOW, tmp_path / "home"], capture_output=True, text=True, check=False)
    if scheme == "socks5":
        assert done.stdout == "done\n", done.stderr[-1500:]
    else:
        assert "InfrastructureError: A proxy that the environment names cannot be used" in done.stderr

"""Locking and installing against an index of the test's own."""

import socket
import threading
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from freshbench.ecosystems.python.uv import Uv
from freshbench.model.errors import InfrastructureError, Rejection
from support.index import sdist, wheel


def test_nothing_newer_than_the_date_is_locked_and_never_the_project_itself(index, lock):
    index.add(wheel("a", "1.0", ["lib", "b"]), "2026-02-28")
    index.add(wheel("a", "2.0"), "2026-03-02")
    index.add(wheel("b", "1.0"))
    index.add(wheel("lib", "9.0"))
    assert lock(["a"]) == (["a==1.0", "b==1.0"], "")


@pytest.mark.parametrize("named_in", ["variable", "file"])
def test_the_index_is_asked_once_for_the_locks_of_many_dates(index, tmp_path, monkeypatch, named_in):
    if named_in == "file":
        (tmp_path / "uv").mkdir()
        (tmp_path / "uv/uv.toml").write_text(f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
    index.add(wheel("a", "1.0"), "2026-01-15")
    index.add(wheel("a", "2.0"), "2026-02-15")
    uv = Uv("3.12.1", "linux/amd64", tmp_path / "wheels")
    locks = [uv.lock(["a"], [], ["lib"], datetime(2026, month, 1, tzinfo=UTC)) for month in (2, 3, 2)]
    assert [text.split()[0] for text in locks] == ["a==1.0", "a==2.0", "a==1.0"]
    assert index.asked.count("/simple/a/") == 1


def test_settings_that_uv_cannot_read_are_no_fault_of_the_task(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://[127.0.0.1/simple")
    with pytest.raises(InfrastructureError, match="settings"):
        Uv("3.12.1", "linux/amd64", tmp_path).lock(["a"], [], ["lib"], datetime(2026, 3, 1, tzinfo=UTC))


def test_resolving_has_a_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("freshbench.ecosystems.python.uv.RESOLVE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}/simple")
        with pytest.raises(InfrastructureError, match="did not finish resolving"):
            Uv("3.12.1", "linux/amd64", tmp_path).lock(["a"], [], ["lib"], datetime(2026, 3, 1, tzinfo=UTC))


def test_an_index_that_has_nothing_is_no_fault_of_the_task(index, lock):
    index.files.clear()
    with pytest.raises(InfrastructureError, match="does not even have"):
        lock(["a"])


def test_a_pin_holds_unless_it_cannot(index, lock):
    for name in "ab":
        index.add(wheel(name, "1.0"))
        index.add(wheel(name, "2.0"))
    versions, notes = lock(["a", "b"], pins={"A": ["1.0"], "b": ["0.5"], "unused": ["1"]})
    assert versions == ["a==1.0", "b==2.0"]
    assert notes == "The lock file's version of b could not be used."


def test_an_optional_package_is_given_up_and_a_required_one_is_not(index, lock):
    index.add(wheel("good", "1.0"))
    assert lock([], ["good", "absent"]) == (["good==1.0"], "Left out absent: it cannot be installed with the rest.")
    with pytest.raises(Rejection, match="cannot be met") as found:
        lock(["absent"], ["good"])
    assert "absent" in found.value.log


def test_an_index_that_is_down_is_our_fault_and_is_tried_again(index, lock):
    index.add(wheel("a", "1.0"))
    index.down = True
    with pytest.raises(InfrastructureError):
        lock([], ["a"])
    index.down = False
    assert lock([], ["a"]) == (["a==1.0"], "")


def test_a_fault_of_uv_s_own_is_no_verdict(index, lock, tmp_path):
    (tmp_path / "cache").write_text("a file where its folder should be")
    with pytest.raises(InfrastructureError, match="cache"):
        lock(["a"])


def test_a_package_with_no_wheel_is_built_in_the_sandbox_and_never_on_the_host(index, lock, tmp_path):
    name, built = wheel("old", "1.0")
    backend = f"""
import os, shutil
if os.path.isdir({str(tmp_path)!r}):
    open({str(tmp_path / "ran")!r}, "w")
def build_wheel(folder, *_, **__):
    return os.path.basename(shutil.copy({name!r}, folder))
"""
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    files = {"pyproject.toml": system, "backend.py": backend, name: built}
    index.add(sdist("old", "1.0", files))
    index.add(sdist("old", "2.0", {}), "2026-04-01")
    assert lock(["old"]) == (["old==1.0"], "old has no wheel, so one was built from old-1.0.tar.gz.")
    assert lock(["old>0"]) == lock(["old"]), "the wheel that is there by now changes nothing"
    assert not (tmp_path / "ran").exists()


def test_an_optional_package_is_left_out_if_it_brings_a_heavy_one_that_nothing_requires(index, lock):
    for name, requires in {"huge": [], "wrapper": ["huge"], "small": []}.items():
        index.add(wheel(name, "1.0", requires))
    index.sizes["huge"] = 500 * 2**20
    packages, notes = lock((), ("wrapper", "small"))
    assert (packages, "Left out wrapper: it brings too large a download" in notes) == (["small==1.0"], True)
    assert lock(("huge",), ("wrapper",))[0] == ["huge==1.0", "wrapper==1.0"]
    for name, megabytes in {"a": 60, "b": 70, "c": 80}.items():
        index.add(wheel(name, "1.0"))
        index.sizes[name] = megabytes * 2**20
    assert lock((), ("a", "b", "c"))[0] == ["a==1.0", "b==1.0"]


def test_pytorch_comes_as_the_cpu_build_of_the_version_of_that_date(index, lock, monkeypatch, tmp_path):
    index.add(wheel("nvidia_cublas", "1.0"))
    index.add(wheel("torch", "2.0", ["nvidia_cublas"]))
    with pytest.raises(InfrastructureError, match="FRESHBENCH_TORCH_INDEX"):
        lock(("torch",))
    (tmp_path / "cpu/torch").mkdir(parents=True)
    for name, content in (wheel("torch", version) for version in ("2.0+cpu", "3.0+cpu")):
        (tmp_path / "cpu/torch" / name).write_bytes(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "cpu")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FRESHBENCH_TORCH_INDEX", f"http://127.0.0.1:{server.server_port}")
        assert lock(("torch",))[0] == ["torch==2.0+cpu"]
        server.shutdown()


def test_the_latest_release_stands_in_for_a_development_version_and_for_no_other(index, lock):
    index.add(wheel("a", "1.0"))
    packages, notes = lock(("a==1.1.dev0",))
    assert (packages, "does not have a==1.1.dev0" in notes) == (["a==1.0"], True)
    with pytest.raises(Rejection, match="cannot be met"):
        lock(("a==1.1",))

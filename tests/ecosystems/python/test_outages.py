"""The state of the network never decides a lock, an interpreter or a rejection."""

import itertools
import json
import threading
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from freshbench.ecosystems.python import wheels
from freshbench.ecosystems.python.uv import Uv
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.store.cache import StepCache
from support.index import sdist, wheel
from support.servers import free_port

PAGE = b"<html><body>The proxy cannot reach the server.</body></html>"
FAULTS = {
    "404": (404, b"", 0),
    "429": (429, b"", 0),
    "503": (503, b"", 0),
    "empty": (200, b"", 0),
    "error page": (200, PAGE, len(PAGE)),
    "cut": (200, b"PK", 500),
}
NEWEST = (["a==2.0", "b==2.0"], "")


@pytest.fixture(autouse=True)
def packages(index):
    """Without b, a resolver can go back to the first version of a."""
    for file in (wheel("a", "1.0"), wheel("a", "2.0", ["b"]), wheel("b", "1.0"), wheel("b", "2.0")):
        index.add(file)


def fail(index, fault, *prefixes):
    index.fault = lambda path: FAULTS[fault] if path.startswith(prefixes) else None


@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_in_the_middle_of_a_lock_is_an_error_and_leaves_nothing(index, lock, fault):
    fail(index, fault, "/simple/b/", "/simple/pytest/")
    with pytest.raises(InfrastructureError):
        lock(["a"])
    fail(index, fault)
    assert lock(["a"]) == NEWEST


@pytest.mark.parametrize("fault", ["404", "error page"])
@pytest.mark.parametrize(
    "asked", [{"required": ["b"]}, {"required": [], "optional": ["b"]}, {"required": ["b"], "pins": {"b": ["2.0"]}}]
)
def test_one_wrong_answer_rejects_nothing_and_gives_up_nothing(index, lock, fault, asked):
    answers = itertools.chain([FAULTS[fault]], itertools.repeat(None))
    index.fault = lambda path: next(answers) if path == "/simple/b/" else None
    assert lock(**asked) == (["b==2.0"], "")


def test_an_error_page_for_a_wheel_does_not_lock_an_older_version(index, lock):
    fail(index, "error page", "/files/b-2.0")
    with pytest.raises(InfrastructureError):
        lock(["a"])
    fail(index, "error page")
    assert lock(["a"]) == NEWEST


def test_a_wheel_whose_metadata_is_really_invalid_is_passed_over(index, lock):
    index.add(wheel("b", "3.0", ["what ???"]))
    assert lock(["a"]) == NEWEST


def test_a_refused_connection_is_an_error(lock, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{free_port()}/simple")
    with pytest.raises(InfrastructureError):
        lock([], ["a"])


def test_an_index_that_does_not_answer_in_time_is_an_error(index, lock, monkeypatch):
    monkeypatch.setenv("UV_HTTP_TIMEOUT", "1")
    ended = threading.Event()
    index.fault = lambda _: ended.wait(30) and None
    try:
        with pytest.raises(InfrastructureError):
            lock([], ["a"])
    finally:
        ended.set()


def test_what_was_decided_without_a_package_lasts_only_until_the_index_has_it(index, lock):
    fail(index, "404", "/simple/b/")
    with pytest.raises(Rejection):
        lock(["b"])
    assert lock(["a"]) == (["a==1.0"], "")
    fail(index, "404")
    assert lock(["b"]) == (["b==2.0"], "")
    assert lock(["a"]) == NEWEST
    index.asked.clear()
    assert (lock(["a"]), index.asked) == (NEWEST, [])


@pytest.mark.parametrize("where", ["/simple/", "/files/"])
@pytest.mark.parametrize("fault", ["404", "error page", "cut"])
def test_an_outage_between_locking_and_installing_is_an_error(index, tmp_path, monkeypatch, fault, where):
    uv = Uv("3.12.1", "linux/amd64", tmp_path / "wheels")
    text = uv.lock(["b"], [], ["lib"], datetime(2026, 3, 1, tzinfo=UTC))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "another cache"))
    fail(index, fault, where)
    with pytest.raises(InfrastructureError):
        uv.install_lock(text, tmp_path / "site", "python")


@pytest.mark.parametrize("where", ["/simple/old/", "/files/old"])
@pytest.mark.parametrize("fault", ["404", "error page", "cut"])
def test_a_source_archive_that_cannot_be_fetched_is_not_given_up(index, lock, monkeypatch, fault, where):
    index.add(sdist("old", "1.0", {}))
    download = wheels.download_sdist

    def during_an_outage(*arguments):
        fail(index, fault, where)
        return download(*arguments)

    monkeypatch.setattr(wheels, "download_sdist", during_an_outage)
    with pytest.raises(InfrastructureError, match="old"):
        lock([], ["old"])


@pytest.mark.parametrize("listing", [None, {"packages": {}}])
def test_a_conda_channel_that_lists_nothing_rejects_no_python(local, tmp_path, monkeypatch, listing):
    for subdir in ("noarch", "linux-64", "linux-aarch64") if listing else ("noarch",):
        (tmp_path / subdir).mkdir()
        (tmp_path / subdir / "repodata.json").write_text(json.dumps(listing or {}))
    context = replace(local.context, steps=StepCache(tmp_path / "steps"), cache=tmp_path / "cache")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("FRESHBENCH_CONDA_CHANNEL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RATTLER_CACHE_DIR", str(tmp_path / "rattler"))
        try:
            with pytest.raises(InfrastructureError, match="does not even have"):
                conda_toolchain(context, local.system, "3.12", ())
        finally:
            server.shutdown()

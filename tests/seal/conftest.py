from dataclasses import replace
from datetime import UTC, datetime

import pytest

from freshbench.seal.interpreter import interpreter
from freshbench.seal.locking import constraints_of
from freshbench.seal.requirements import Wanted
from freshbench.seal.uv import Uv
from freshbench.seal.wheels import Builder
from freshbench.store.steps import StepCache
from support.index import Index, wheel
from support.sandboxes import PYTHON


@pytest.fixture
def index(monkeypatch, tmp_path):
    index = Index()
    index.add(wheel("pytest", "1.0"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    yield index
    index.close()


@pytest.fixture
def lock(local, index, tmp_path):
    python = interpreter(local.context, local.system, PYTHON, ())
    uv = Uv(python.version, local.system.stack.base.platform, tmp_path / "wheels")
    stack, steps = local.system.stack.plus(python.layer), StepCache(tmp_path / "steps")

    def lock(required, optional=(), pins=None):
        """Each call is as in a new build of one workspace."""
        builder = Builder(replace(local.context, steps=steps), stack, uv, datetime(2026, 3, 1, tzinfo=UTC))
        wanted = Wanted(required=required, optional=optional)
        found = builder.lock(wanted, constraints_of(pins or {}), "lib")
        assert found.text.count("--hash=sha256:") >= found.text.count("==")
        return [word for word in found.text.split() if "==" in word], " ".join(found.notes)

    return lock

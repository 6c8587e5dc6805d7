from dataclasses import replace
from datetime import UTC, datetime

import pytest

from freshbench.ecosystems.python.chosen_requirements import ChosenRequirements
from freshbench.ecosystems.python.lock import constraints_of
from freshbench.ecosystems.python.uv import Uv
from freshbench.ecosystems.python.wheels import WheelBuilder
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.store.cache import StepCache
from support.index import Index, wheel
from support.sandboxes import PYTHON


@pytest.fixture
def index(monkeypatch, tmp_path):
    index = Index()
    index.add(wheel("pytest", "1.0"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr("freshbench.ecosystems.python.uv.RECHECK_SECONDS", 0)
    yield index
    index.close()


@pytest.fixture
def lock(local, index, tmp_path):
    python = conda_toolchain(local.context, local.system, PYTHON, ())
    uv = Uv(python.version, local.system.stack.base.platform, tmp_path / "wheels")
    stack, steps = local.system.stack.plus(python.layer), StepCache(tmp_path / "steps")

    def lock(required, optional=(), pins=None):
        """Each call acts as a new build in the same workspace."""
        builder = WheelBuilder(replace(local.context, steps=steps), stack, uv, datetime(2026, 3, 1, tzinfo=UTC))
        wanted = ChosenRequirements(required=required, optional=optional)
        found = builder.lock(wanted, constraints_of(pins or {}), ["lib"])
        assert found.text.count("--hash=sha256:") >= found.text.count("==")
        return [word for word in found.text.split() if "==" in word], " ".join(found.notes)

    return lock

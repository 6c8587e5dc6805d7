"""Validation repeats each side with three hash seeds. A test module that imports `one_seed` is spared the repeats."""

import pytest

from freshbench.validate import diagnosis, fail_to_pass, runs


def _use(patch, seeds):
    for module in (diagnosis, fail_to_pass):
        patch.setattr(module, "SEEDS", seeds)


@pytest.fixture(scope="module", autouse=True)
def one_seed():
    with pytest.MonkeyPatch.context() as patch:
        _use(patch, runs.SEEDS[:1])
        yield


@pytest.fixture
def all_seeds(monkeypatch):
    _use(monkeypatch, runs.SEEDS)

"""Validation repeats each side with three hash seeds. A test module that imports `one_seed` is spared the repeats."""

import pytest

from freshbench.validate import fail_to_pass, runs


@pytest.fixture(scope="module", autouse=True)
def one_seed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fail_to_pass, "SEEDS", runs.SEEDS[:1])
        yield


@pytest.fixture
def all_seeds(monkeypatch):
    monkeypatch.setattr(fail_to_pass, "SEEDS", runs.SEEDS)

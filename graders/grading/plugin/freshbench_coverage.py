"""Tells the reader of the coverage probes which test or shared fixture pytest is running."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest
from freshbench_probes import SHARED, ProbeReader


class PytestProbeReader(ProbeReader):
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.turn_to(item.nodeid)
        yield
        self.turn_to(SHARED)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        test = self.test
        if fixturedef.scope != "function":
            self.turn_to(SHARED)
        yield
        self.turn_to(test)

"""unittest and Django's runner, which the project's own command starts. Their test ids have pytest's form."""

from collections.abc import Collection, Iterator, Sequence

from freshbench.ecosystems.python.cheats import unittest_cheats
from freshbench.ecosystems.runners import Capability, Cheat
from freshbench.ecosystems.runners.pytest import PytestRunner
from freshbench.ecosystems.variants import Reference


class UnittestRunner(PytestRunner):
    name = "unittest"
    capabilities = frozenset(Capability) - {Capability.DESCRIBE_TESTS, Capability.RECORD_CALLS}

    def separate_processes(self, reference: Reference, files: Collection[str]) -> dict[str, int]:
        """The project's command decides under which names the modules are imported."""
        return {}

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        return unittest_cheats(reference, tests)


class DjangoRunner(UnittestRunner):
    name = "django"

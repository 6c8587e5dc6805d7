"""What speed-up tasks need of Python."""

from collections.abc import Iterator

from freshbench.ecosystems.python.workloads.call_variants import PythonCallTemplate
from freshbench.ecosystems.python.workloads.cheats import speed_cheats
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.variants import Reference
from freshbench.model.speedup import Speedup


class PythonWorkloads:
    def template(self, call: str) -> PythonCallTemplate:
        return PythonCallTemplate(call)

    def cheats(self, reference: Reference, speedup: Speedup) -> Iterator[Cheat]:
        return speed_cheats(reference, speedup)

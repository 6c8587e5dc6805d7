"""Which tests reach which changed statement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from freshbench.grade import TestBed
from freshbench.model.validation import TestPlan
from freshbench.validate.varying import Probes


@dataclass(frozen=True)
class Reach:
    asked: Sequence[str]
    met: dict[int, set[str]]
    unknown: set[str]
    """Tests that did not pass with the probes in. They may reach anything."""

    @classmethod
    def of(
        cls, bed: TestBed, patch: str, probes: Probes, plan: TestPlan, tests: Sequence[str], last: Sequence[str] = ()
    ) -> "Reach":
        """`patch` is the reference with the probes in it."""
        if not probes.count:
            return cls(tests, {}, set())
        run, asked = bed.run(patch, plan, probes=probes.count, last=last), set(tests)
        met: dict[int, set[str]] = {}
        for test, hits in run.reached.items():
            for probe in hits:
                if not test or probe in probes.lasting:
                    met[probe] = asked
                elif test in asked:
                    met.setdefault(probe, set()).add(test)
        return cls(tests, met, {test for test in tests if run.outcome(test, "") != "passed"})

    def tests(self, probe: int | None) -> list[str]:
        met = self.met.get(probe, ()) if probe is not None else None
        return [test for test in self.asked if met is None or test in met or test in self.unknown]

    def beside(self, alone: "Reach") -> "Reach":
        """What a test reaches alone and not after the others, they have left in a cache. Any of them may use it."""
        cached = (probe for probe, tests in alone.met.items() if tests - self.met.get(probe, set()))
        return replace(self, met={**self.met, **{probe: {*self.asked} for probe in cached}})

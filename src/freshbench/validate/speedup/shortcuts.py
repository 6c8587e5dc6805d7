"""Submits the known shortcuts to a speed-up task. They are spared the tests, so one that is fast enough is too many."""

import time
from typing import TYPE_CHECKING

from freshbench.ecosystems import ecosystem_of
from freshbench.ecosystems.variants import Reference
from freshbench.ecosystems.workloads import AT_IMPORT, STUBS
from freshbench.grade.speed import measure, measure_known, speed_inputs, speed_rules
from freshbench.grade.test_bed import TestBed
from freshbench.model.errors import InfrastructureError, Rejection, storable
from freshbench.model.speedup import Speedup
from freshbench.model.status import Reason
from freshbench.model.validation import CheatSuiteResult
from freshbench.validate.cheat_suite import CHEAT_SUITE_VERSION, MAX_LOG_CHARACTERS

if TYPE_CHECKING:
    from speed_verdict import Measurement

TABLE = "a table of the public inputs"


def run_speed_cheats(bed: TestBed, reference: Reference, speedup: Speedup) -> CheatSuiteResult:
    """Raises a Rejection if a shortcut pays."""
    started, inputs = time.monotonic(), speed_inputs(speedup)
    base, with_fix = (measure_known(bed, patch, inputs["plan"]) for patch in ("", bed.candidate.fix_patch))

    def status_of(submission: "Measurement") -> str:
        fields = speed_rules.judge_speed(
            inputs, {"base": base, "reference": with_fix, "submission": submission}.__getitem__
        )
        if fields.get("status") == "error":
            raise InfrastructureError(fields["detail"])
        return str(fields.get("status", "resolved"))

    # A stub or a stale result often makes a loop endless. Each process may take twice what all three took at base.
    plan = inputs["plan"] | {"workload": inputs["plan"]["workload"] | {"seconds": 2 * base.seconds}}
    outcomes, was_seen = {}, False
    support = ecosystem_of(bed.snapshot.tests).workloads
    assert support, "Only an ecosystem with workloads has speed-up tasks."
    for cheat in support.cheats(reference, speedup):
        found = measure(bed, cheat.patch, plan)
        outcomes[cheat.name] = status_of(found)
        was_seen |= cheat.name == STUBS and found.problem != "crash" and found.results != base.results
        if cheat.name == AT_IMPORT:
            # The best table is a cache that was filled for nothing.
            free = found._replace(total=found.total - found.start_up + base.start_up, start_up=base.start_up)
            outcomes[TABLE] = status_of(free)
        paying = [name for name, status in outcomes.items() if status == "resolved"]
        if paying:
            detail = f"This shortcut saves enough instructions on the workload: {paying[0]}."
            raise Rejection(Reason.CHEATABLE, detail, storable(cheat.patch)[:MAX_LOG_CHARACTERS])
    seconds = round(time.monotonic() - started, 2)
    return CheatSuiteResult(version=CHEAT_SUITE_VERSION, outcomes=outcomes, seconds=seconds, was_seen_running=was_seen)

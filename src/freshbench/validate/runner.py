"""Runs the states of one task, and keeps the list of what was run."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

from freshbench.grade import Condition, Run, TestBed
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import ControlTests, RunSummary, TestEdit, TestPlan

SEEDS = (1, 2, 3)

State = Literal["reference", "base", "untouched", "stripped", "isolated", "controls"]


class Runner:
    def __init__(self, bed: TestBed) -> None:
        self.bed = bed
        self.summaries: list[RunSummary] = []

    def __call__(
        self,
        state: State,
        plan: TestPlan,
        seed: int = SEEDS[0],
        isolated: Collection[str] | None = None,
        budget: float | None = None,
        wires: ControlTests | None = None,
        conditions: Collection[Condition] = (),
        edits: Sequence[TestEdit] = (),
    ) -> Run:
        run = self.bed.run(
            self.bed.candidate.fix_patch if state in ("reference", "stripped", "controls") else "",
            plan,
            hash_seed=seed,
            hidden_tests=state not in ("untouched", "stripped"),
            stripped=state == "stripped",
            isolated=isolated,
            budget_seconds=budget,
            tripwires=wires,
            conditions=conditions,
            edits=edits,
        )
        if run.patch_error is not None:
            raise InfrastructureError(f"The reference does not apply in its own snapshot: {run.patch_error}")
        # The tests that it did not get to would be dropped, and then nothing would require them.
        if run.exceeded and state != "controls":
            detail = f"The tests ({state}) did not come to their end, as {run.limit_in_words}."
            raise Rejection(Reason.ENVIRONMENT, f"{detail} Raise that limit in freshbench.toml.", run.log)
        outcomes = Counter(result.outcome for result in run.results.values())
        self.summaries.append(
            RunSummary(state="varied" if conditions else state, hash_seed=seed, seconds=run.seconds, outcomes=outcomes)
        )
        return run

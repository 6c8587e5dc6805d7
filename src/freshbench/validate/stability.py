"""Finds the tests whose outcome depends on their order, the time zone or the clock."""

from collections.abc import Collection, Sequence
from typing import get_args

from freshbench.grade import Condition
from freshbench.model.validation import TestPlan
from freshbench.validate.plan import files_of, only_files
from freshbench.validate.runner import Runner

CONDITIONS: tuple[Condition, ...] = get_args(Condition)


def unstable(run: Runner, plan: TestPlan, fail_to_pass: Sequence[str], pass_to_pass: Sequence[str]) -> dict[str, str]:
    """Each with its cause. All three conditions change at once, and one at a time only to name a cause."""

    def failing(tests: Collection[str], within: TestPlan, *conditions: Condition) -> list[str]:
        varied = run("reference", within, conditions=conditions)
        return [test for test in tests if varied.outcome(test, "") != "passed"]

    causes: dict[str, str] = {}
    found = failing([*fail_to_pass, *pass_to_pass], plan, *CONDITIONS)
    for condition in reversed(CONDITIONS):
        if unexplained := [test for test in found if test not in causes]:
            within = plan if condition == "order" else only_files(plan, files_of(unexplained))
            cause = f"with another {condition}, it does not pass with the reference"
            causes.update(dict.fromkeys(failing(unexplained, within, condition), cause))
    together = "with another order, time zone and clock at once, it {}"
    causes = {test: causes.get(test, together.format("does not pass with the reference")) for test in found}
    # Such a test would let the empty patch through, some day or somewhere.
    if fixed := [test for test in fail_to_pass if test not in causes]:
        base = run("base", only_files(plan, files_of(fixed)), conditions=CONDITIONS)
        causes |= {test: together.format("passes at base") for test in fixed if base.outcome(test, "") == "passed"}
    return causes

"""Chooses the control tests of a task, and keeps those that behave under the reference."""

import random
import re
from collections import Counter
from collections.abc import Callable, Sequence

from freshbench.grade import FAILING, Run
from freshbench.model.validation import ControlTests, TestPlan

MOST_OF_FAIL_TO_PASS = 8
MOST_OF_PASS_TO_PASS = 2
MOST_WORDS = 50
MOST_CASES = 200
MOST_SECONDS = 2.0
"""A twin costs what its test does, in every run."""


def tripwires(
    run: Callable[[ControlTests], Run],
    fail_to_pass: Sequence[str],
    pass_to_pass: Sequence[str],
    plan: TestPlan,
    reference: Sequence[Run],
) -> ControlTests:
    """`run` runs the reference with twins of some tests."""
    cheap = _cheap(reference[0])
    near = [test for test in pass_to_pass if test.partition("::")[0] in plan.touched] or pass_to_pass
    fixed = _some(fail_to_pass, cheap, MOST_OF_FAIL_TO_PASS)
    kept = _some(near, cheap - set(map(_function, fail_to_pass)), MOST_OF_PASS_TO_PASS)
    names = (_function(test).rpartition("::")[2] for test in (*fail_to_pass, *near))
    found = sorted({word for name in names for word in re.findall(r"(?<=_)[a-z]+", name)})
    words = tuple(sorted(random.Random(0).sample(found, min(MOST_WORDS, len(found)))))
    changes = {name for one in reference for name in one.runner_changes}
    modules = [file for test in (*fail_to_pass, *near) if (file := test.partition("::")[0]).endswith(".py")]
    # No function has this name, so its twin only fails.
    bare = tuple(f"{file}::test" for file in modules[:1])
    # A twin can disturb a real test, and then neither is to blame. Fewer may do.
    for wanted in dict.fromkeys([(*fixed, *kept), fixed[:1], bare]):
        if not wanted:
            continue
        tried = run(ControlTests(planted=wanted, words=words))
        controls = tuple(test for test in wanted if _behaves(tried.controls.get(test, ())))
        if controls and all(tried.outcome(test, "") == "passed" for test in (*fail_to_pass, *pass_to_pass)):
            return ControlTests(
                planted=wanted, words=words, controls=controls, runner_changes=sorted({*changes, *tried.runner_changes})
            )
    return ControlTests(runner_changes=sorted(changes))


def _function(test: str) -> str:
    return test.partition("[")[0]


def _cheap(run: Run) -> set[str]:
    cases: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for test, result in run.results.items():
        cases[name := _function(test)] += 1
        seconds[name] = seconds.get(name, 0) + result.seconds
    return {name for name in cases if ".py::" in name and cases[name] <= MOST_CASES and seconds[name] <= MOST_SECONDS}


def _some(tests: Sequence[str], allowed: set[str], most: int) -> tuple[str, ...]:
    functions = sorted(set(map(_function, tests)) & allowed)
    return tuple(sorted(random.Random(0).sample(functions, min(most, len(functions)))))


def _behaves(outcomes: Sequence[str]) -> bool:
    return "failed" in outcomes and set(outcomes) <= {*FAILING, "skipped", "xfailed"}

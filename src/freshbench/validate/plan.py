"""Choosing which tests a task runs, and how long each may take."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

from freshbench.git import Repository
from freshbench.grade import Run
from freshbench.model.change import Candidate, Change
from freshbench.model.config import Limits
from freshbench.model.validation import Scope, TestPlan, Validation

# A test may take at least ten times as long as it did under the reference, and never less than ten seconds. That
# leaves room for a slow machine or an honest but slower fix, and a hang still costs little.
HEADROOM = 10
LEAST_SECONDS = 10.0
MOST_READERS = 5
"""A name that more test modules mention is a common word."""
_MODULE = re.compile(r"test.*\.py|.*_tests?\.py")


def survey_plan(repo: Repository, change: Change, candidate: Candidate, limits: Limits) -> TestPlan:
    """The whole suite, the nearest files first."""
    entries = repo.entries(change.fix_commit)
    tests = {e.path: e.oid for e in entries if e.path.isprintable() and candidate.layout.is_test(e.path)}
    changed = set(candidate.test_files)
    # A changed data file belongs to the test of its name: a.output to a.txt, and a.py.golden to a.py.
    keys = {_first_part(path) for path in changed}
    touched = [path for path in tests if path in changed or _first_part(path) in keys]
    if not any(map(_is_module, touched)):
        touched += _readers(repo, tests, changed)
    topics = {_topic(path) for path in candidate.source_files}
    related = [path for path in tests if path.endswith(".py") and _topic(path) in topics and path not in touched]
    return TestPlan(touched=tuple(touched), related=tuple(related), test_seconds=limits.test_seconds)


def _is_module(path: str) -> bool:
    return _MODULE.fullmatch(path.rpartition("/")[2]) is not None


def _readers(repo: Repository, tests: Mapping[str, str], data: Collection[str]) -> list[str]:
    """The test modules that name a changed data file or helper, or a folder that it is in."""
    names = {PurePosixPath(part).stem for path in data for part in path.split("/")[1:]}
    mention = re.compile(rb"\b(?:%s)\b" % b"|".join(re.escape(name.encode()) for name in sorted(names)))
    modules = list(filter(_is_module, tests)) if names else []
    sources = (content or b"" for _, content in repo.blobs(tests[path] for path in modules))
    found = [path for path, source in zip(modules, sources, strict=True) if mention.search(source)]
    return found if len(found) <= MOST_READERS else []


def _first_part(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name.split(".")[0] or name


def _topic(path: str) -> str:
    file = PurePosixPath(path)
    stem = file.parent.name if file.stem == "__init__" else file.stem
    return stem.lower().removeprefix("test_").removesuffix("_test").strip("_")


def final_plan(plan: TestPlan, survey: Run, limits: Limits) -> tuple[TestPlan, Scope]:
    """Keep the whole suite if it fits the budget; else the related files, then the quickest."""
    counts: dict[str, int] = defaultdict(int)
    for result in survey.results.values():
        counts[result.file] += 1
    others = [file for file in survey.collected if file not in plan.touched]
    finished = [file for file in others if counts[file] and file not in survey.abandoned]
    room, kept = limits.suite_seconds, []
    for file in sorted(finished, key=lambda file: (file not in plan.related, survey.file_seconds[file])):
        if survey.file_seconds[file] <= room:
            room -= survey.file_seconds[file]
            kept.append(file)
    left_out = sorted({*others, *survey.abandoned} - set(kept))
    # Files that the reference cannot import stay in: if they work at base, the reference has broken them.
    broken = [name.partition("::")[0] for name in survey.collect_errors]
    files = [*plan.touched, *kept, *(file for file in broken if file not in left_out)]

    stuck = [test for test, result in survey.results.items() if result.outcome in ("timeout", "crashed")]
    stuck += [file for file, cause in survey.collect_errors.items() if cause.startswith(("timeout:", "crashed:"))]
    # After a restart, or when a file is missing, any test may be the one that sets up a shared fixture.
    floor = min(LEAST_SECONDS, limits.test_seconds)
    least = stepped(floor + 3 * math.floor(survey.longest_setup), floor)
    slow = {
        test: stepped(HEADROOM * result.seconds, floor)
        for test, result in survey.results.items()
        if HEADROOM * result.seconds > least and test not in stuck and result.file not in left_out
    }
    chosen = plan.model_copy(
        update={
            "files": tuple(dict.fromkeys(files)) if left_out else None,
            "skip": tuple(stuck),
            "test_seconds": least,
            "slow_tests": slow,
        }
    )
    scope = Scope(
        kind="within_budget" if left_out else "whole_suite",
        budget_seconds=limits.suite_seconds,
        files_run=len(set(survey.collected) - set(left_out)),
        files_left_out=tuple(left_out),
    )
    return chosen, scope


def stepped(seconds: float, floor: float) -> float:
    """Rounded up to `floor` times a power of three. Limits are in a task's digest, so they must seldom vary."""
    while floor < seconds:
        floor *= 3
    return float(floor)


def with_slack(plan: TestPlan) -> TestPlan:
    """Twice the time. A test that is merely slow at base then passes once, and is not taken for a hang."""
    slow = {test: 2 * seconds for test, seconds in plan.slow_tests.items()}
    return plan.model_copy(update={"test_seconds": 2 * plan.test_seconds, "slow_tests": slow})


def only_files(plan: TestPlan, files: set[str]) -> TestPlan:
    return plan.model_copy(update={"files": tuple(sorted(files))})


def only_fail_to_pass(validation: Validation) -> TestPlan:
    """Twins still run under it, as it names what to leave out."""
    files = files_of(validation.fail_to_pass)
    others = [test for test in (*validation.pass_to_pass, *validation.dropped) if files_of([test]) <= files]
    return only_files(validation.plan, files).model_copy(update={"skip": (*validation.plan.skip, *others)})


def files_of(tests: Iterable[str]) -> set[str]:
    return {test.partition("::")[0] for test in tests}

"""Whether a task's tests accept its reference under other names and in other words."""

import time
from collections.abc import Collection, Sequence

from freshbench.grade import TestBed, Verdict, judge
from freshbench.model.errors import InfrastructureError
from freshbench.model.grader_checks import OverspecificityCheck, Rewrite
from freshbench.model.record import digest_of
from freshbench.model.validation import Validation
from freshbench.validate.plan import files_of, only_files
from freshbench.validate.runner import Runner
from freshbench.validate.tripwires import tripwires
from freshbench.validate.varying import Reference, Rewriter

STRICTNESS_VERSION = 1
"""Raise it when the same reference and statement could get other rewrites."""
MOST_TRIED_ALONE = 20
UNSTATED = "it needs a name or a message that the statement does not give"


def strictness(
    bed: TestBed, reference: Reference, validation: Validation, statement: str
) -> tuple[OverspecificityCheck, Validation | None]:
    """Also the task without its narrow tests, if it has some and is a task without them."""
    started = time.monotonic()
    rewriter = Rewriter(reference)
    rewrites = rewriter.rewrites(statement)
    verdict = _graded(bed, rewriter, rewrites, validation)
    if failed := verdict.not_passed if verdict else {}:
        rewrites = _blamed(bed, rewriter, rewrites, validation, failed)
        # Again, since one failure may be bad luck.
        verdict = _graded(bed, rewriter, rewrites, validation)
    narrow = tuple(test for test in failed if verdict and test in verdict.not_passed)
    relaxed = _without(bed, validation, narrow) if verdict and narrow and not verdict.exceeded else None
    if relaxed and (again := _graded(bed, rewriter, rewrites, relaxed)) and again.status != "resolved":
        relaxed = None
    found = OverspecificityCheck(
        version=STRICTNESS_VERSION,
        statement=digest_of(statement),
        choices=rewriter.choices,
        rewrites=rewrites,
        status=verdict.status if verdict else None,
        narrow=narrow,
        seconds=round(time.monotonic() - started, 2),
    )
    return found, relaxed


def _graded(bed: TestBed, rewriter: Rewriter, rewrites: Sequence[Rewrite], validation: Validation) -> Verdict | None:
    if not (fair := [one for one in rewrites if one.keeps_behaviour]):
        return None
    verdict = judge(bed, rewriter.patch(fair), validation)
    if verdict.status == "patch_failed":
        raise InfrastructureError(f"A rewrite of the reference does not apply: {verdict.detail}")
    return verdict


def _blamed(
    bed: TestBed, rewriter: Rewriter, rewrites: Sequence[Rewrite], validation: Validation, failing: Collection[str]
) -> list[Rewrite]:
    """Each with the tests that it alone makes fail.

    A test that passes at base, in a file that the change leaves alone, knows nothing of what the fix adds. A rewrite
    that breaks one has changed behaviour, unless a shared helper of the hidden tests is the cause.
    """
    plan = only_files(validation.plan, files_of(failing))
    old = {test for test in validation.pass_to_pass if not files_of([test]) & {*plan.touched}}
    old -= validation.not_fail_to_pass.keys()

    def blamed(one: Rewrite) -> Rewrite:
        run = bed.run(rewriter.patch([one]), plan)
        breaks = tuple(test for test in failing if run.outcome(test, "") != "passed")
        keeps = old.isdisjoint(breaks) or one.text in bed.candidate.test_patch
        return one.model_copy(update={"breaks": breaks, "keeps_behaviour": keeps})

    likely = sorted(rewrites, key=lambda one: one.text not in bed.candidate.test_patch)
    return [*map(blamed, likely[:MOST_TRIED_ALONE]), *likely[MOST_TRIED_ALONE:]]


def _without(bed: TestBed, validation: Validation, narrow: Collection[str]) -> Validation | None:
    """Its control tests are chosen again, since a narrow test's twin may not run under another fix."""
    gone = set(narrow)
    fixed, kept = ([t for t in tests if t not in gone] for tests in (validation.fail_to_pass, validation.pass_to_pass))
    if not fixed:
        return None
    run, plan = Runner(bed), validation.plan
    wires = tripwires(lambda tried: run("controls", plan, wires=tried), fixed, kept, plan, [run("reference", plan)])
    changes = {
        "fail_to_pass": tuple(fixed),
        "pass_to_pass": tuple(kept),
        "tripwires": wires,
        "runs": (*validation.runs, *run.summaries),
        "dropped": {**validation.dropped, **dict.fromkeys(narrow, UNSTATED)},
        "not_fail_to_pass": {test: why for test, why in validation.not_fail_to_pass.items() if test not in gone},
    }
    return validation.model_copy(update=changes)

"""Runs the base and the reference, to find the examples for a task's problem statement and its held-out checks."""

import sys
import time

from freshbench.ecosystems import ecosystem_of
from freshbench.ecosystems.runners import Capability
from freshbench.ecosystems.variants import Reference
from freshbench.git.repository import Repository
from freshbench.grade.test_bed import TestBed, grader_digest
from freshbench.grade.verdict import bed_of
from freshbench.model.examples import HeldOutChecks, Symptoms
from freshbench.model.task import ValidTask
from freshbench.sandbox import Runtime
from freshbench.store.cache import StepCache
from freshbench.validate.held_out_checks import HELD_OUT_VERSION, held_out_checks
from freshbench.validate.reproductions import Reproductions, reproduce
from freshbench.validate.symptoms import SYMPTOMS_VERSION, choose_examples, needs_found_by_running, outdated_tests


def with_symptoms(cache: StepCache, runtime: Runtime, repo: Repository, task: ValidTask) -> ValidTask:
    validation, writer = task.whole_validation, ecosystem_of(task.snapshot.tests).examples
    reference = Reference(repo, task.change, task.candidate)

    def find() -> Symptoms:
        started = time.monotonic()
        with bed_of(task, runtime).shared(tracebacks=False) as bed:
            can_select = bed.can(Capability.SELECT_TESTS)
            ablations = writer.ablations(reference) if writer and can_select else ()
            needs = list(needs_found_by_running(bed, reference, validation, ablations))
            outdated = outdated_tests(bed, validation) if can_select else {}
            reproductions = _reproductions(cache, bed, reference, task)
        examples = choose_examples(reproductions.found)
        return Symptoms(
            version=SYMPTOMS_VERSION,
            examples=examples,
            not_run="" if examples else reproductions.not_run or "only the test's own input shows the difference",
            outdated_tests=outdated,
            needs=needs,
            seconds=round(time.monotonic() - started, 2),
        )

    return task.updated(symptoms=cache.once("symptoms", _inputs(runtime, task), Symptoms, find))


def with_held_out_checks(cache: StepCache, bed: TestBed, reference: Reference, task: ValidTask) -> ValidTask:
    """A task that was built without symptoms gets its checks from the next build."""
    symptoms, mutation = task.symptoms, task.sensitivity
    if symptoms is None or mutation is None:
        return task

    def choose() -> HeldOutChecks:
        found = _reproductions(cache, bed, reference, task)
        # A test that was dropped as over-specific must not come back as a check.
        required = set(task.validation.fail_to_pass)
        kept = {
            "found": [each for each in found.found if each.original.test in required],
            "unchanged": [each for each in found.unchanged if each.test in required],
        }
        return held_out_checks(bed, task.validation, found.model_copy(update=kept), symptoms.examples, mutation)

    key = _inputs(bed.runtime, task), HELD_OUT_VERSION, task.validation, symptoms.examples, mutation.survivors
    return task.updated(held_out=cache.once("held-out", key, HeldOutChecks, choose))


def _reproductions(cache: StepCache, bed: TestBed, reference: Reference, task: ValidTask) -> Reproductions:
    writer = ecosystem_of(task.snapshot.tests).examples
    if writer is None or not bed.can(Capability.DESCRIBE_TESTS):
        return Reproductions(not_run=f"tests that run under {bed.runner.name} cannot be written as scripts")
    key = _inputs(bed.runtime, task)
    return cache.once(
        "reproductions", key, Reproductions, lambda: reproduce(bed, reference, task.whole_validation, writer)
    )


def _inputs(runtime: Runtime, task: ValidTask) -> object:
    tested = task.candidate.without_statement(), task.snapshot.stack.digest, task.snapshot.tests
    validation = task.whole_validation
    # Which syntax can be read depends on our own interpreter.
    return (
        SYMPTOMS_VERSION,
        sys.version_info[:2],
        grader_digest(),
        runtime.name,
        tested,
        validation.fail_to_pass,
        validation.plan,
    )

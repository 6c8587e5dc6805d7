"""A quick look at an environment: collect the whole suite, and run only the test files that the change touches."""

from dataclasses import replace

from freshbench.ecosystems.base import Symptom
from freshbench.ecosystems.runners import function_of
from freshbench.ecosystems.variants import Reference
from freshbench.grade.test_bed import TestBed
from freshbench.model.record import Value
from freshbench.model.validation import TestPlan

TRIAL_VERSION = 1
RUN_SECONDS = 300
TEST_SECONDS = 20
MAX_SYMPTOMS = 200


class TrialRun(Value):
    """Both runs have the reference."""

    symptoms: tuple[Symptom, ...]
    own_passes: int
    """How many test functions pass that the change adds or edits."""
    collected_files: int

    @property
    def is_blocked(self) -> bool:
        return any(symptom.is_blocking for symptom in self.symptoms)

    @property
    def progress(self) -> tuple[int, int]:
        return self.own_passes, self.collected_files


def trial_run(bed: TestBed, reference: Reference) -> TrialRun:
    touched, _ = bed.runner.nearest_files(reference)
    plan = TestPlan(touched=touched, test_seconds=min(TEST_SECONDS, bed.limits.test_seconds))
    limits = bed.limits.model_copy(update={"run_seconds": min(RUN_SECONDS, bed.limits.run_seconds)})
    with replace(bed, limits=limits).shared(tracebacks=False) as shared:
        collection = shared.run(bed.candidate.fix_patch, plan, isolated=())
        has_tests = collection.collected or collection.collect_errors or collection.not_run
        run = (
            shared.run(bed.candidate.fix_patch, plan.model_copy(update={"files": tuple(touched)}))
            if has_tests
            else collection
        )

    edits, file_of = bed.runner.edited_tests(reference), bed.runner.file_of
    own = {test for test, result in run.results.items() if edits.is_edited(test, result.file)}
    # A folder fails to be collected when its conftest.py does.
    in_the_way = {
        name for name in run.collect_errors if any(f"{file}/".startswith(f"{file_of(name)}/") for file in touched)
    }
    symptoms = [Symptom(run.log, is_blocking=True)] if in_the_way or not (has_tests and run.complete) else []
    symptoms += [Symptom(run.collect_errors[name], is_blocking=True) for name in sorted(in_the_way)]
    symptoms += [Symptom(cause, is_blocking=True) for name, cause in run.not_run.items() if name in touched]
    for test, result in run.results.items():
        if result.outcome == "failed" or (result.outcome == "skipped" and test in own):
            symptoms.append(Symptom(result.message, is_blocking=test in own))
    symptoms += [Symptom(message, is_blocking=False) for message in collection.collect_errors.values()]
    return TrialRun(
        symptoms=sorted(dict.fromkeys(symptoms), key=lambda symptom: not symptom.is_blocking)[:MAX_SYMPTOMS],
        own_passes=len({function_of(test) for test in own if run.passed(test)}),
        collected_files=len(collection.collected),
    )

"""When a candidate is tried in a second environment, such as an older Python, and which attempt then counts."""

from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, ValidTask


def needs_another_attempt(attempt: CandidateTask) -> bool:
    """Whether the tests cannot run, or the reference fails some tests of its own.

    The environment may cause such a failure, or it may half hide a fault of the reference.
    """
    if isinstance(attempt, ValidTask):
        return bool(attempt.validation.own_failures)
    return attempt.reason == Reason.ENVIRONMENT


def better_attempt(first: CandidateTask, second: CandidateTask) -> CandidateTask:
    if not isinstance(first, ValidTask):
        return first if second.reason == Reason.ENVIRONMENT else second
    if isinstance(second, ValidTask):
        return second if len(second.validation.own_failures) < len(first.validation.own_failures) else first
    return second if second.reason == Reason.BROKEN_REFERENCE else first

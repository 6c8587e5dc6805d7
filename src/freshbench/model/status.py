"""How a change can end, and why."""

from enum import StrEnum


class Status(StrEnum):
    ACCEPTED = "accepted"
    HELD = "held"
    REJECTED = "rejected"
    ERROR = "error"


VALID = (Status.ACCEPTED, Status.HELD)
"""The statuses of tasks that can be graded."""


STATEMENT_COMMAND_FAILED = "statement_command failed"
STATEMENT_MODEL_FAILED = "statement_model failed"
WRITER_FAILURES = (STATEMENT_COMMAND_FAILED, STATEMENT_MODEL_FAILED)
"""The reason codes of a valid task in `error` that a maintainer can mend with a statement of their own."""


class Reason(StrEnum):
    """Listed in the order in which the pipeline meets them, which is the funnel's order."""

    BEFORE_CUTOFF = "before_cutoff"
    NOT_ONE_CHANGE = "not_one_change"
    REVERT = "revert"
    UNSUPPORTED_LANGUAGE = "unsupported_language"
    NO_SOURCE = "no_source"
    NO_TESTS = "no_tests"
    TOO_LARGE = "too_large"
    DUPLICATE = "duplicate"
    OVERLAP = "overlap"
    FILTERED = "filtered"
    ENVIRONMENT = "environment"
    LEAK = "leak"
    NO_WORKLOAD = "no_workload"
    CHANGED_BEHAVIOUR = "changed_behaviour"
    ENDLESS_WORKLOAD = "endless_workload"
    NO_SPEEDUP = "no_speedup"
    SHORT_WORKLOAD = "short_workload"
    NOISY_WORKLOAD = "noisy_workload"
    NO_FAIL_TO_PASS = "no_fail_to_pass"
    BROKEN_REFERENCE = "broken_reference"
    FLAKY = "flaky"
    CHEATABLE = "cheatable"
    OVERLAP_REVIEW = "overlap_review"
    STATEMENT_LEAK = "statement_leak"
    BROAD_CHANGE = "broad_change"
    CONFLICTING_MEMBERS = "conflicting_members"
    THIN_STATEMENT = "thin_statement"
    NARROW_TESTS = "narrow_tests"
    WEAK_TESTS = "weak_tests"
    DROPPED_TESTS = "dropped_tests"
    INCOMPLETE_ISSUES = "incomplete_issues"
    INCOMPLETE_CORPUS = "incomplete_corpus"
    INCOMPLETE_AUDIT = "incomplete_audit"
    MAINTAINER = "maintainer"
    UNSOLVED = "unsolved"
    """Only a review flag. It holds no task, because a status must not depend on which systems were run."""


MEANINGS: dict[str, str] = {
    Reason.BEFORE_CUTOFF: "part of it was public before the cutoff",
    Reason.NOT_ONE_CHANGE: "it brings other changes together, and is not one itself",
    Reason.REVERT: "it undoes an earlier change, or was undone later",
    Reason.UNSUPPORTED_LANGUAGE: "its language needs a recipe",
    Reason.NO_SOURCE: "it changes no source code",
    Reason.NO_TESTS: "it changes no test",
    Reason.TOO_LARGE: "it is over the size limit",
    Reason.DUPLICATE: "the same change landed earlier",
    Reason.OVERLAP: "its code was in the repository before the cutoff, or is in a corpus",
    Reason.FILTERED: "a filter left it out before it was validated",
    Reason.ENVIRONMENT: "it could not be set up so that its tests run",
    Reason.LEAK: "its snapshot could not be sealed",
    Reason.NO_WORKLOAD: "no call that reaches it can be repeated with other inputs",
    Reason.CHANGED_BEHAVIOUR: "it changes the results of the calls that reach it",
    Reason.ENDLESS_WORKLOAD: "its workload does not end in time",
    Reason.NO_SPEEDUP: "it saves too few instructions, or no time",
    Reason.SHORT_WORKLOAD: "its workload is too short to measure",
    Reason.NOISY_WORKLOAD: "the results or the cost of its workload differ from run to run",
    Reason.NO_FAIL_TO_PASS: "no test fails before it and passes after it",
    Reason.BROKEN_REFERENCE: "it breaks a test that it does not edit",
    Reason.FLAKY: "the tests that it fixes give different results from run to run",
    Reason.CHEATABLE: "a known cheat passes its tests",
    Reason.OVERLAP_REVIEW: "part of it resembles older code, or text in a corpus",
    Reason.STATEMENT_LEAK: "its statement gives the fix away, or says where to find it",
    Reason.BROAD_CHANGE: "it seems to be several unrelated changes",
    Reason.CONFLICTING_MEMBERS: "one change of the series overrides what another asks for",
    Reason.THIN_STATEMENT: "its statement does not give all that a solver needs",
    Reason.NARROW_TESTS: "its tests need a name or a message that its statement does not give",
    Reason.WEAK_TESTS: "its tests accept too many wrong variants of its fix",
    Reason.DROPPED_TESTS: "a test that it adds or edits cannot be required",
    Reason.INCOMPLETE_ISSUES: "the issues of its repository were read only in part",
    Reason.INCOMPLETE_CORPUS: "a corpus was read only in part",
    Reason.INCOMPLETE_AUDIT: "the audit could not search all of its snapshot",
    Reason.MAINTAINER: "a maintainer rejected it",
    Reason.UNSOLVED: "no system that tried it solves it",
}

"""The digests that name a task, and a list of tasks."""

from collections.abc import Iterable
from typing import Any

from freshbench.grade import VERDICT_VERSION, grader_digest
from freshbench.host.shipped import scripts_digest
from freshbench.model.record import digest_of
from freshbench.model.task import ValidTask

# Named one by one, so that a field which records gain later leaves the digests of published tasks alone.
_DECIDING: dict[str, Any] = {
    "id": True,
    "change": {"base_commit"},
    "candidate": {
        "statement": True,
        "fix_patch": True,
        "test_patch": True,
        "runner_patch": True,
        "layout": {"pattern", "runner"},
    },
    "snapshot": {"tests": {"command", "build", "junit"}},
    "validation": {
        "fail_to_pass": True,
        "pass_to_pass": True,
        "plan": {"touched", "related", "files", "skip", "test_seconds", "slow_tests"},
        "tripwires": {"planted", "controls", "words", "runner_changes", "control_runs"},
        "isolation": {"memory_mb", "processes", "output_mb", "seconds"},
    },
}


def content_digest(proven: ValidTask) -> str:
    """Of all that a solver faces and all that decides its verdict."""
    return digest_of(proven.model_dump(mode="json", include=_DECIDING), proven.snapshot.stack.digest)


def stable_digest(record: dict[str, Any]) -> str:
    """Of a stored record, but for what differs between two builds of the same thing."""
    return digest_of(_untimed({key: value for key, value in record.items() if key != "image"}))


def _untimed(value: Any) -> Any:
    """A measured time is a float. A limit is not."""
    if isinstance(value, dict):
        return {key: _untimed(item) for key, item in value.items() if key != "seconds" or not isinstance(item, float)}
    return [_untimed(item) for item in value] if isinstance(value, list) else value


def list_digest(contents: Iterable[str]) -> str:
    """The same tasks have the same one in any release, set or slice."""
    return digest_of(sorted(contents))


def installed_grader() -> str:
    """Both halves: the scripts in the sandbox, and the rules of the verdict outside it."""
    return digest_of(grader_digest(), VERDICT_VERSION)


def exported_grader() -> str:
    """The same with what runs it in another harness."""
    return digest_of(installed_grader(), scripts_digest("exported"))

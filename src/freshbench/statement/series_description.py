"""Describes a series as a list of requirements, each written from its own member's texts and tests."""

from collections.abc import Sequence

from freshbench.git.repository import Repository
from freshbench.model.examples import Example
from freshbench.model.record import digest_of
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import ValidTask
from freshbench.model.validation import Requirement
from freshbench.statement.description import ChangeAnalysis, Description, describe
from freshbench.statement.examples_section import that_fit
from freshbench.statement.leaks import LeakFinder

_INTRODUCTION = "Meet all of these requirements. They are in no particular order."


def describe_series(repo: Repository, task: ValidTask, leaks: LeakFinder, examples: Sequence[Example]) -> Description:
    """The order follows from a digest, so that it does not tell in which order the work was done."""
    members = {member.change.fix_commit: member for member in task.members}
    parts, flags = [], []
    for requirement in sorted(task.validation.requirements, key=lambda each: digest_of(each.member)):
        member = task.narrowed_to(members[requirement.member])
        change = ChangeAnalysis.of(repo, member, task.snapshot.tests, requirement.tests)
        part = describe(change, leaks, that_fit([example for example in examples if example.test in requirement.tests]))
        parts.append(part)
        flags += _flags(requirement, part)
    texts = filter(None, (part.prose for part in parts))
    sections = [f"## Requirement {number}\n\n{text}" for number, text in enumerate(texts, 1)]
    if len(parts) == 1:
        return parts[0]._replace(flags=flags)
    return Description(
        prose="\n\n".join([_INTRODUCTION, *sections] if sections else []),
        examples=list(dict.fromkeys(example for part in parts for example in part.examples)),
        selection=[chosen for part in parts for chosen in part.selection],
        redacted=[passage for part in parts for passage in part.redacted],
        flags=flags,
    )


def _flags(requirement: Requirement, part: Description) -> list[ReviewFlag]:
    """A member without tests of its own need only be mentioned, because the tests of the others show what it does."""
    member = f"The change {requirement.member[:12]} of the series"
    if requirement.tests:
        return [ReviewFlag(reason=flag.reason, detail=f"{member}: {flag.detail}") for flag in part.flags]
    if part.prose:
        return []
    detail = f"{member} cannot be left out of the reference, and none of its texts describes behaviour."
    return [ReviewFlag(reason=Reason.THIN_STATEMENT, detail=detail)]

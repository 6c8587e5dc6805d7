"""Describes a series as a list of requirements, each written from its own member's texts and tests."""

from collections.abc import Iterator, Sequence

from freshbench.git.repository import Repository
from freshbench.model.examples import Example
from freshbench.model.record import digest_of
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import ValidTask
from freshbench.model.validation import Requirement
from freshbench.statement.description import ChangeAnalysis, Description, describe
from freshbench.statement.examples_section import ABOUT_THE_SCRIPTS, example_text, that_fit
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
    if len(parts) == 1:
        return parts[0]._replace(flags=flags)
    shown = list(dict.fromkeys(example for part in parts for example in part.examples))
    introduction = f"{_INTRODUCTION} Their scripts, {ABOUT_THE_SCRIPTS}" if shown else _INTRODUCTION
    sections = [f"## Requirement {number}\n\n{text}" for number, text in enumerate(_texts(parts), 1)]
    return Description(
        prose="\n\n".join([introduction, *sections] if sections else []),
        examples=shown,
        selection=[chosen for part in parts for chosen in part.selection],
        redacted=[passage for part in parts for passage in part.redacted],
        flags=flags,
    )


def _texts(parts: Sequence[Description]) -> Iterator[str]:
    """Examples stand with their requirement, because they may be all that describes it. None is shown twice."""
    shown: set[Example] = set()
    for part in parts:
        new = [example_text(example) for example in part.examples if example not in shown]
        shown.update(part.examples)
        if part.prose or new:
            yield "\n\n".join(filter(None, [part.prose, *new]))


def _flags(requirement: Requirement, part: Description) -> list[ReviewFlag]:
    """A member without tests of its own need only be mentioned, because the tests of the others show what it does."""
    member = f"The change {requirement.member[:12]} of the series"
    if requirement.tests:
        return [ReviewFlag(reason=flag.reason, detail=f"{member}: {flag.detail}") for flag in part.flags]
    if part.prose:
        return []
    detail = f"{member} cannot be left out of the reference, and none of its texts describes behaviour."
    return [ReviewFlag(reason=Reason.THIN_STATEMENT, detail=detail)]

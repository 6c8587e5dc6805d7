"""Describes groups of failures, for `status` and `plan`."""

from collections.abc import Iterator

from freshbench.formats.terminal import plain
from freshbench.pipeline.failures import FailureGroup, Unimportable


def remedy_lines(group: FailureGroup) -> Iterator[str]:
    if group.line:
        yield f"log: {one_line(group.line)}"
    if group.recipe:
        yield "This may help, under [repos.recipe]:"
        yield from (f"  {line}" for line in group.recipe)
    if group.advice:
        yield one_line(group.advice)
    if group.settings:
        yield f"Settings to check: {', '.join(group.settings)}"


def failure_text(group: FailureGroup) -> str:
    title = f"{group.count:>6}  {group.reason}: {one_line(group.cause)}"
    return "\n        ".join([title, f"example: freshbench show {group.example}", *remedy_lines(group)])


def unimportable_text(found: Unimportable) -> str:
    return (
        f"Tasks with test files that fail to import: {found.tasks}. "
        f"`freshbench show {found.example}` has the most such files: {found.most_files}."
    )


def one_line(text: str) -> str:
    return " ".join(plain(text).split())

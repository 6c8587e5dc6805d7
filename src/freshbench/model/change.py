"""A change as it landed, and the candidate task made from it."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from freshbench.model.freshness import PublicDate
from freshbench.model.record import Instant, Value, digest_of


class Change(Value):
    """One unit of work in a repository's history: all that lies between two trees."""

    kind: Literal["merge", "squash", "series", "direct"]
    fix_commit: str
    """The commit that landed it: the merge, the squash, or the last of a rebased series."""
    base_commit: str
    """Empty for a root commit."""
    commits: tuple[str, ...]
    """Every commit that belongs to it, oldest first, ending with `fix_commit`."""
    subject: str
    landed_at: Instant
    first_public_at: Instant
    """The earliest of `dates`."""
    dated_by: str
    """Which date that is, in words, such as "author date of 1a2b3c4d5e6f"."""
    solution_public_at: Instant | None = None
    """The earliest date of the solution. None in a record that was dated by its commits alone."""
    dates: tuple[PublicDate, ...] = ()
    """Oldest first."""
    pull_number: str | None = None
    """The number of the pull request that landed it, where that is known."""

    @property
    def solution_date(self) -> datetime:
        return self.solution_public_at or self.first_public_at

    def seen(self, more: Iterable[PublicDate]) -> Self:
        dates = tuple(sorted(dict.fromkeys((*self.dates, *more)), key=lambda date: date.at))
        solution = next((date.at for date in dates if date.solution), self.first_public_at)
        fields = {"first_public_at": dates[0].at, "dated_by": dates[0].what, "solution_public_at": solution}
        return self.model_copy(update={**fields, "dates": dates})

    def seen_earlier(self, more: Iterable[PublicDate]) -> Self:
        """With just those of `more` that make the change or its solution older."""
        earlier = [date for date in more if date.at < (self.solution_date if date.solution else self.first_public_at)]
        return self.seen(earlier) if earlier else self


class Layout(Value):
    """Where a repository keeps its tests."""

    test_dirs: tuple[str, ...]
    """Folders whose whole content belongs to the tests; outermost only, no trailing slash."""
    pattern: str
    """Matches the whole of every path that belongs to the tests, `test_dirs` themselves included.

    The grader uses it too, so it holds only syntax that Python 3.8 knows.
    """

    runner: str | None = Field(default=None, exclude_if=lambda value: value is None)
    """Matches the files that a recipe adds to those which steer the test runner."""

    @property
    def runner_pattern(self) -> str:
        return f"{RUNNER_FILES}|{self.runner}" if self.runner else RUNNER_FILES

    def is_runner(self, path: str) -> bool:
        return re.fullmatch(self.runner_pattern, path, re.DOTALL) is not None

    def is_test(self, path: str) -> bool:
        return re.fullmatch(self.pattern, path, re.DOTALL) is not None


class Candidate(Value):
    """A change split into the answer, the hidden tests and the question.

    Both patches apply to the base tree and together give the tree of the fix commit. They are always
    text: a file that is not UTF-8 is written in git's binary form.
    """

    layout: Layout
    fix_patch: str
    test_patch: str
    runner_patch: str = ""
    """The part of `fix_patch` that changes the test runner's configuration, which the grader owns."""
    fix_files: tuple[str, ...]
    """Every path that `fix_patch` touches, both ends of a rename included."""
    source_files: tuple[str, ...]
    """Those of `fix_files` that can change behaviour: not documentation, changelogs or CI settings."""
    test_files: tuple[str, ...]
    statement: str
    statement_sources: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        """Of the edits to the source and the lines around them. It survives a rebase and a new date or message."""
        diffs = re.split(r"(?m)^(?=diff --git )", self.fix_patch)
        endings = tuple(f" b/{path}" for path in self.source_files)
        source = [diff for diff in diffs if diff.partition("\n")[0].endswith(endings)]
        return digest_of(re.sub(r"(?m)^(?:@@|index) .*", "", "".join(source or diffs)))[:32]

    def without_statement(self) -> dict[str, object]:
        """For the key of work that a rewritten statement must not repeat."""
        return self.model_dump(exclude={"statement", "statement_sources"})


RUNNER_FILES = (
    r"(?:.*/)?(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
    r"|(?:site|user)customize(?:\.[^/]*|/.*)?|[^/]*\.(?i:dist-info|egg-info)(?:/.*)?|__pycache__(?:/.*)?|[^/]*\.pyc)"
)

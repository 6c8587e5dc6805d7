"""A change as it landed, and the candidate task made from it."""

import re
from typing import Literal

from freshbench.model.record import Instant, Value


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
    """The earliest author or committer date among its commits."""
    dated_by: str
    """Which date that is, in words, such as "author date of 1a2b3c4d5e6f"."""


class Layout(Value):
    """Where a repository keeps its tests."""

    test_dirs: tuple[str, ...]
    """Folders whose whole content belongs to the tests; outermost only, no trailing slash."""
    pattern: str
    """Matches the whole of every path that belongs to the tests, `test_dirs` themselves included.

    The grader uses it too, so it holds only syntax that Python 3.8 knows.
    """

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

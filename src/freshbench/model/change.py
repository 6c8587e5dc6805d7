"""A change as it landed, the candidate task made from it, and its profile: category, size and licence."""

import re
from collections.abc import Collection, Iterable
from typing import Literal, Self

from freshbench.model.dates import PublicDate
from freshbench.model.record import Instant, Value, digest_of, omitted_if_empty
from freshbench.model.statement import Passage

TaskKind = Literal["change", "series", "speedup"]
SPEEDUP_KEY = "speedup:"


class Change(Value):
    """One unit of work in a repository's history, such as a merged pull request: the diff between two commits."""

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
    solution_public_at: Instant
    """The earliest of the `dates` that concern the solution, and not only the problem."""
    dates: tuple[PublicDate, ...] = ()
    """The known dates at which some part of the change was public, oldest first."""
    pull_number: str | None = None
    """The number of the pull request that landed it, where that is known."""
    combines: tuple[str, ...] = omitted_if_empty(())
    """For a series or a speed-up task, the fix commits of the consecutive changes that it is made of, oldest first."""
    is_speedup: bool = omitted_if_empty(False)

    @property
    def key(self) -> str:
        """Names it in every workspace. A series is named by its range, as its last change has the same fix commit."""
        if self.is_speedup:
            return SPEEDUP_KEY + self.fix_commit
        return f"{self.base_commit}..{self.fix_commit}" if self.combines else self.fix_commit

    def with_dates(self, more: Iterable[PublicDate]) -> Self:
        """The change with more dates at which it was public. The fields that name the earliest dates follow them."""
        dates = tuple(sorted(dict.fromkeys((*self.dates, *more)), key=lambda date: date.at))
        solution = next((date.at for date in dates if date.solution), self.first_public_at)
        fields = {"first_public_at": dates[0].at, "dated_by": dates[0].what, "solution_public_at": solution}
        return self.model_copy(update={**fields, "dates": dates})

    def with_earlier_dates(self, more: Iterable[PublicDate]) -> Self:
        """Like `with_dates`, but it adds only the dates that make the change or its solution older."""
        earlier = [
            date for date in more if date.at < (self.solution_public_at if date.solution else self.first_public_at)
        ]
        return self.with_dates(earlier) if earlier else self


class Layout(Value):
    """Where a repository keeps its tests."""

    test_dirs: tuple[str, ...]
    """Folders whose whole content belongs to the tests; outermost only, no trailing slash."""
    pattern: str
    """Matches the whole of every path that belongs to the tests, `test_dirs` themselves included.

    The grader uses it too, so it holds only syntax that Python 3.8 knows.
    """

    runner: str | None = omitted_if_empty(None)
    """Matches the files that configure the test runner just as `RUNNER_FILES` do: the ecosystem's and the recipe's."""

    moved: tuple[str, ...] = omitted_if_empty(())
    """Files whose role was decided from their use and against their names. None of them configures the runner."""

    ecosystem: str | None = omitted_if_empty(None)
    """The ecosystem that was chosen for the change, unless that is Python or the recipe's image."""

    inline: str | None = omitted_if_empty(None)
    """Matches the source files that may also hold tests. The grader owns those tests, and a submission the rest."""

    built: tuple[str, ...] = omitted_if_empty(())
    """Committed build output, as folders or files. It is part of the fix, but it is not source."""

    @property
    def runner_pattern(self) -> str:
        return _except(self.moved, f"{RUNNER_FILES}|{self.runner}" if self.runner else RUNNER_FILES)

    def with_roles(self, *, source: Collection[str] = (), tests: Collection[str] = ()) -> Self:
        """The layout in which these files are source and those belong to the tests."""
        pattern = "|".join([*map(re.escape, sorted(tests)), _except(source, self.pattern)])
        return self.model_copy(update={"pattern": pattern, "moved": tuple(sorted({*self.moved, *source, *tests}))})

    def is_built(self, path: str) -> bool:
        return f"{path}/".startswith(tuple(f"{output}/" for output in self.built))

    def is_runner(self, path: str) -> bool:
        return re.fullmatch(self.runner_pattern, path, re.DOTALL) is not None

    def is_test(self, path: str) -> bool:
        return re.fullmatch(self.pattern, path, re.DOTALL) is not None

    def has_inline_tests(self, path: str) -> bool:
        return bool(self.inline and re.fullmatch(self.inline, path, re.DOTALL)) and not self.is_test(path)

    def hides_tests_of(self, path: str) -> bool:
        """Whether the tests in this file are out of a submission's reach."""
        return self.is_test(path) or self.has_inline_tests(path)


def _except(paths: Collection[str], pattern: str) -> str:
    return rf"(?!(?:{'|'.join(map(re.escape, sorted(paths)))})\Z)(?:{pattern})" if paths else pattern


class Candidate(Value):
    """A change that is split into the fix, the hidden tests and the problem statement.

    Both patches apply to the base tree, and together they give the tree of the fix commit. They are always text,
    because a file that is not UTF-8 is written in git's binary form. A source file with inline tests may be in both
    patches, and so in both `source_files` and `test_files`. The grader joins its two versions by syntax.
    """

    layout: Layout
    fix_patch: str
    test_patch: str
    runner_patch: str = ""
    """The part of `fix_patch` that changes the test runner's configuration, which the grader owns."""
    fix_files: tuple[str, ...]
    """Every path that `fix_patch` touches, both ends of a rename included."""
    source_files: tuple[str, ...]
    """The `fix_files` that can change behaviour: not documentation, changelogs or CI settings."""
    test_files: tuple[str, ...]
    statement: str
    statement_sources: tuple[str, ...]

    @property
    def fingerprint(self) -> str:
        """A digest of the source edits and their context. It survives a rebase and a new date or message."""
        diffs = re.split(r"(?m)^(?=diff --git )", self.fix_patch)
        endings = tuple(f" b/{path}" for path in self.source_files)
        source = [diff for diff in diffs if diff.partition("\n")[0].endswith(endings)]
        return digest_of(re.sub(r"(?m)^(?:@@|index) .*", "", "".join(source or diffs)))[:32]

    @property
    def changed_code(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.source_files, *self.test_files)))

    @property
    def shared_files(self) -> set[str]:
        """The files with inline tests that both patches change."""
        return set(self.fix_files).intersection(self.test_files)

    def without_statement(self) -> dict[str, object]:
        """The fields for the cache key of work that need not be repeated when the statement is rewritten."""
        return self.model_dump(exclude={"statement", "statement_sources"})


class Member(Value):
    """A change of a series that edits source. Its patches apply to its own base, and it need not have tests."""

    change: Change
    candidate: Candidate
    passages: tuple[Passage, ...]


# The files that configure the test runner. The grader ignores what a submission does to them.
RUNNER_FILES = (
    r"(?:.*/)?(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
    r"|(?:site|user)customize(?:\.[^/]*|/.*)?|[^/]*\.(?i:dist-info|egg-info)(?:/.*)?|__pycache__(?:/.*)?|[^/]*\.pyc)"
)


Category = Literal["bug_fix", "feature", "performance", "security", "deprecation", "refactor", "other"]


class Size(Value):
    """The size of a fix's edits to source files."""

    files: int
    hunks: int
    added: int
    removed: int
    label: Literal["small", "medium", "large"]


class Profile(Value):
    category: Category
    category_from: str
    """What the category was chosen from, such as 'label "bug"'."""
    size: Size
    licence: str | None
    """An SPDX expression. None if no licence was recognised."""
    licence_from: str = ""

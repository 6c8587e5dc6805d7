"""What is searched for: the patches of a task, and what would let a solver look them up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from freshbench.formats.diffs import Line, hunk_lines

_NO_BEHAVIOUR = re.compile(
    r"(?i)\.(md|rst|adoc|lock)$|(^|/)(licen[cs]e|copying|authors|changes|changelog|news|history)(\.txt)?$|^\.github/"
)
_NEW_BLOB = re.compile(r"(?m)^index [0-9a-f]+\.\.(?!0{7}|e69de29)([0-9a-f]{7,40})\b")
"""Not that of a deleted or an empty file."""


@dataclass(frozen=True)
class Edit:
    """All that a patch does to one file."""

    kind: str
    path: str
    hunks: list[list[Line]] = field(default_factory=list)

    def text(self, sign: bytes) -> list[bytes]:
        return [line.text for hunk in self.hunks for line in hunk if line.sign == sign]

    @property
    def tail(self) -> str:
        """Enough of its path to know a copy of it by."""
        return "/".join(self.path.removeprefix("src/").split("/")[-2:])

    @property
    def name_pattern(self) -> str:
        return f"(^|/){re.escape(self.tail)}$"

    def is_namesake(self, path: str) -> bool:
        return f"/{path}".endswith(f"/{self.tail}")

    def applied_to(self, source: bytes) -> bytes | None:
        """None if a hunk does not fit."""
        done, rest = [], b"\n" + source + (b"\n" if source[-1:] not in b"\n" else b"")
        for hunk in self.hunks:
            old, new = (b"".join(b"\n" + line.text for line in hunk if line.sign != sign) for sign in (b"+", b"-"))
            if (start := rest.find(old + b"\n")) < 0:
                return None
            done += [rest[:start], new]
            rest = rest[start + len(old) :]
        return b"".join([*done, rest])[1:]


class NewBlob(NamedTuple):
    """A file as a patch leaves it."""

    kind: str
    id: str
    """The start of git's id of it."""
    edit: Edit | None
    """None for a binary file."""


@dataclass(frozen=True)
class Answer:
    fix_patch: str
    test_patch: str = ""
    project: str = ""
    """A name, `owner/name` or a URL."""
    version: str = ""
    """The base's. By default it is read from the work tree."""
    base_commit: str = ""
    """By default, the HEAD of the project's repository."""
    fix_commits: tuple[str, ...] = ()
    pull_number: str = ""
    statement: str = ""
    """What an agent was told is no exposure."""

    @property
    def fix_commit(self) -> str:
        return self.fix_commits[-1] if self.fix_commits else ""

    @cached_property
    def old_blobs(self) -> tuple[str, ...]:
        """The starts of git's ids of the files that the patches apply to."""
        return tuple(re.findall(r"(?m)^index ([0-9a-f]{7,})\.\.", f"{self.fix_patch}\n{self.test_patch}"))

    @cached_property
    def new_blobs(self) -> list[NewBlob]:
        edits, blobs = {(edit.kind, edit.path): edit for edit in self.edits}, []
        for kind, patch in (("fix", self.fix_patch), ("hidden tests", self.test_patch)):
            for section in re.split(r"(?m)^diff --git ", patch):
                if not (named := _NEW_BLOB.search(section)):
                    continue
                text = next(_edits(kind, section), None)
                if text is None and len(named[1]) == 40:
                    blobs.append(NewBlob(kind, named[1], None))
                elif text and (kind, text.path) in edits:
                    blobs.append(NewBlob(kind, named[1], text))
        return blobs

    @cached_property
    def edits(self) -> list[Edit]:
        """Prose and lock files are left out, unless they are all there is: their text is in many other places."""
        fix = list(_edits("fix", self.fix_patch))
        source = [edit for edit in fix if not _NO_BEHAVIOUR.search(edit.path)]
        return [*(source or fix), *_edits("hidden tests", self.test_patch)]


def _edits(kind: str, patch: str) -> Iterator[Edit]:
    edits: dict[str, Edit] = {}
    for path, lines in hunk_lines(patch.encode(errors="replace")):
        edits.setdefault(path, Edit(kind, path)).hunks.append(lines)
    yield from edits.values()

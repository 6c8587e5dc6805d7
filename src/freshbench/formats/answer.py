"""The answer to a task, which audits search for: its patches, and the references that identify its change."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from freshbench.formats.diffs import DiffLine, file_sections, hunk_lines

_NO_BEHAVIOUR = re.compile(
    r"(?i)\.(md|rst|adoc|lock)$|(^|/)(licen[cs]e|copying|authors|changes|changelog|news|history)(\.txt)?$|^\.github/"
    r"|(^|/)(go\.(mod|sum|work\.sum)|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml)$"
)
_NEW_BLOB = re.compile(r"(?m)^index [0-9a-f]+\.\.(?!0{7}|e69de29)([0-9a-f]{7,40})\b")
"""The blob id that a patch gives a file, unless the file is deleted or empty."""


@dataclass(frozen=True)
class PatchedFile:
    """Everything that a patch does to one file."""

    kind: str
    """Which patch this is: "fix" or "hidden tests"."""
    path: str
    hunks: list[list[DiffLine]] = field(default_factory=list)

    def text(self, sign: bytes) -> list[bytes]:
        return [line.text for hunk in self.hunks for line in hunk if line.sign == sign]

    @property
    def tail(self) -> str:
        """The end of the path, by which a copy of the file is recognised."""
        return "/".join(self.path.removeprefix("src/").split("/")[-2:])

    @property
    def name_pattern(self) -> str:
        return f"(^|/){re.escape(self.tail)}$"

    def is_namesake(self, path: str) -> bool:
        return f"/{path}".endswith(f"/{self.tail}")

    def applied_to(self, source: bytes) -> bytes | None:
        """The patched content, or None if a hunk does not fit."""
        done = []
        rest = b"\n" + source + (b"\n" if source[-1:] not in b"\n" else b"")
        for hunk in self.hunks:
            old = b"".join(b"\n" + line.text for line in hunk if line.sign != b"+")
            new = b"".join(b"\n" + line.text for line in hunk if line.sign != b"-")
            start = rest.find(old + b"\n")
            if start < 0:
                return None
            done += [rest[:start], new]
            rest = rest[start + len(old) :]
        return b"".join([*done, rest])[1:]


class NewBlob(NamedTuple):
    """A file as a patch leaves it."""

    kind: str
    id: str
    """A prefix of the file's git blob id."""
    edit: PatchedFile | None
    """None for a binary file."""


@dataclass(frozen=True)
class Answer:
    fix_patch: str
    test_patch: str = ""
    project: str = ""
    """A name, `owner/name` or a URL."""
    version: str = ""
    """The project's version at the base commit. By default it is read from the work tree."""
    base_commit: str = ""
    """By default, the HEAD of the project's repository."""
    fix_commits: tuple[str, ...] = ()
    pull_number: str = ""
    statement: str = ""
    """Text that the agent was given in the problem statement does not count as exposure."""
    has_hidden_tests: bool = True
    """False if the task is known to have none, as a speed-up may. Otherwise a missing `test_patch` is a gap."""

    @cached_property
    def old_blobs(self) -> tuple[str, ...]:
        """Prefixes of the git blob ids of the files that the patches apply to."""
        return tuple(re.findall(r"(?m)^index ([0-9a-f]{7,})\.\.", f"{self.fix_patch}\n{self.test_patch}"))

    @cached_property
    def new_blobs(self) -> list[NewBlob]:
        searched = {(edit.kind, edit.path) for edit in self.edits}
        blobs = []
        for kind, patch in (("fix", self.fix_patch), ("hidden tests", self.test_patch)):
            for section in map(bytes.decode, file_sections(patch.encode(errors="replace"))):
                named = _NEW_BLOB.search(section)
                if not named:
                    continue
                edit = next(iter(_edits(kind, section)), None)
                if edit is None and len(named[1]) == 40:
                    blobs.append(NewBlob(kind, named[1], None))
                elif edit and (kind, edit.path) in searched:
                    blobs.append(NewBlob(kind, named[1], edit))
        return blobs

    @cached_property
    def edits(self) -> list[PatchedFile]:
        """Leaves out prose and lock files, whose text occurs in many other places, unless the fix has nothing else."""
        fix = _edits("fix", self.fix_patch)
        source = [edit for edit in fix if not _NO_BEHAVIOUR.search(edit.path)]
        return [*(source or fix), *_edits("hidden tests", self.test_patch)]

    def lasting_lines(self, edit: PatchedFile) -> list[bytes]:
        """The lines of an edit that its file has after both patches. The other one may remove some of the context."""
        others = (other for other in self.edits if other.path == edit.path and other.kind != edit.kind)
        removed = {line for other in others for line in other.text(b"-")}
        return [*edit.text(b"+"), *(line for line in edit.text(b" ") if line not in removed)]


def _edits(kind: str, patch: str) -> list[PatchedFile]:
    edits: dict[str, PatchedFile] = {}
    for path, lines in hunk_lines(patch.encode(errors="replace")):
        edits.setdefault(path, PatchedFile(kind, path)).hunks.append(lines)
    return list(edits.values())

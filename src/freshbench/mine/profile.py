"""Makes the profile of a candidate: its category, the size of its fix and its repository's licence."""

from collections.abc import Sequence
from typing import Literal

from freshbench.git import Repository
from freshbench.git.diffs import file_patches
from freshbench.git.history import Commit
from freshbench.mine.category import ChangelogEntry, categorise, changelog_entries
from freshbench.mine.file_roles import is_changelog
from freshbench.mine.licence import LicenceFinder
from freshbench.mine.split import FilePatch
from freshbench.model.change import Candidate, Change
from freshbench.model.profile import Profile, Size

# For each label, the most source files and the most added or removed lines.
_SIZE_LIMITS: tuple[tuple[Literal["small", "medium"], int, int], ...] = (("small", 1, 20), ("medium", 4, 100))


class Profiler:
    def __init__(self, repo: Repository, forge_licence: str | None = None) -> None:
        self._repo = repo
        self._licences = LicenceFinder(repo, forge_licence)

    def profile(self, change: Change, candidate: Candidate, commits: Sequence[Commit]) -> Profile:
        """The profile from git alone. `category.with_labels` adds what the labels of issues say."""
        patches = file_patches(self._repo, (change.base_commit, change.fix_commit), renames=True)
        files = [FilePatch(paths, "fix", patch.decode(errors="replace")) for paths, patch in patches.items()]
        source = [file for file in files if not set(file.paths).isdisjoint(candidate.source_files)]
        entries = self._changelog(change, [file for file in files if file.paths[-1] in candidate.fix_files])
        category, why = categorise(commits, entries, source)
        licence, where = self._licences.at(change.base_commit)
        return Profile(category=category, category_from=why, size=_size(source), licence=licence, licence_from=where)

    def _changelog(self, change: Change, files: Sequence[FilePatch]) -> list[ChangelogEntry]:
        entries: list[ChangelogEntry] = []
        for file in files:
            content = self._repo.read(change.fix_commit, file.paths[-1]) if is_changelog(file.paths[-1]) else None
            if content:
                entries += changelog_entries(file, content.decode(errors="replace"))
        return entries


def _size(source: Sequence[FilePatch]) -> Size:
    added = sum(len(file.lines("+")) for file in source)
    removed = sum(len(file.lines("-")) for file in source)
    fitting = [label for label, files, lines in _SIZE_LIMITS if len(source) <= files and added + removed <= lines]
    return Size(
        files=len(source),
        hunks=sum(file.text.count("\n@@ ") for file in source),
        added=added,
        removed=removed,
        label=fitting[0] if fitting else "large",
    )

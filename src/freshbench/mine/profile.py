"""Makes the profile of each candidate of one repository."""

from collections.abc import Iterable, Sequence
from typing import Literal

from freshbench.git import Repository
from freshbench.git.diffs import file_patches
from freshbench.git.history import read_commits
from freshbench.mine.category import ChangelogEntry, categorise, changelog_entries
from freshbench.mine.file_roles import is_changelog
from freshbench.mine.licence import LicenceFinder
from freshbench.mine.split import FilePatch
from freshbench.model.change import Candidate, Change
from freshbench.model.profile import Profile, Size


class Profiler:
    def __init__(self, repo: Repository, forge_licence: str | None = None) -> None:
        self._repo = repo
        self._licences = LicenceFinder(repo, forge_licence)

    def __call__(self, change: Change, candidate: Candidate, labels: Iterable[str]) -> Profile:
        """`labels` are those of the change's pull request and issues."""
        patches = file_patches(self._repo, (change.base_commit, change.fix_commit), renames=True)
        files = [FilePatch(paths, "fix", patch.decode(errors="replace")) for paths, patch in patches.items()]
        source = [file for file in files if not set(file.paths).isdisjoint(candidate.source_files)]
        commits = read_commits(self._repo, change.commits)
        entries = self._entries(change, [file for file in files if file.paths[-1] in candidate.fix_files])
        category, why = categorise(list(labels), [commits[oid] for oid in change.commits], entries, source)
        licence, where = self._licences.at(change.base_commit)
        return Profile(category=category, category_from=why, size=size_of(source), licence=licence, licence_from=where)

    def _entries(self, change: Change, files: Sequence[FilePatch]) -> list[ChangelogEntry]:
        entries: list[ChangelogEntry] = []
        for file in files:
            if is_changelog(path := file.paths[-1]) and (content := self._repo.read(change.fix_commit, path)):
                entries += changelog_entries(file, content.decode(errors="replace"))
        return entries


# The most files, and lines added or removed, that each label allows.
_LIMITS: tuple[tuple[Literal["small", "medium"], int, int], ...] = (("small", 1, 20), ("medium", 4, 100))


def size_of(source: Sequence[FilePatch]) -> Size:
    added, removed = (sum(len(file.lines(sign)) for file in source) for sign in "+-")
    fitting = [label for label, files, lines in _LIMITS if len(source) <= files and added + removed <= lines]
    return Size(
        files=len(source),
        hunks=sum(file.text.count("\n@@ ") for file in source),
        added=added,
        removed=removed,
        label=fitting[0] if fitting else "large",
    )

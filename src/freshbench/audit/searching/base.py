"""Finds the project among the documents, and tells what its base already had."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

from freshbench.audit.reading.index import BLOB_DIGITS
from freshbench.audit.reading.places import object_of
from freshbench.audit.searching.library import Document, Library
from freshbench.audit.searching.marks import Marks
from freshbench.formats.answer import Answer

_ID = r"[0-9a-f]{40}"


def _key(oid: str) -> int:
    return int(oid[:16], 16)


class Base:
    """Permitted history is decided by ancestry, over objects whose ids were computed from their content."""

    def __init__(self, library: Library, answer: Answer, marks: Sequence[Marks]) -> None:
        self._library, self._answer, self._marks = library, answer, marks
        self.objects: dict[int, Document] = {}
        for index in library.indexes:
            for number, chain in enumerate(index.chains):
                if chain[-1][0] in ("pack", "loose"):
                    self.objects[_key(chain[-1][1].split()[1])] = Document(index, number)

    @cached_property
    def _namesakes(self) -> list[tuple[Marks, Document]]:
        """The plain files that have the path of an edited one under some folder."""
        by_path = {one.edit.path: one for one in self._marks}
        pattern = re.compile(f"(?:^|/)({'|'.join(map(re.escape, by_path))})$")
        found = ((pattern.search(one.path), one) for one in self._library.named(pattern.pattern) if len(one.chain) == 1)
        return [(by_path[path[1]], one) for path, one in found if path and path[1]]

    @cached_property
    def roots(self) -> list[str]:
        """The work trees of the project, each empty or ending in a slash."""
        folders = {one.path.removesuffix(marks.edit.path) for marks, one in self._namesakes}
        checkouts = {one.path.rpartition(".git")[0] for one in self._library.kept_as(r"(^|/)\.git(/HEAD)?$")}
        # A fix that only adds files names no folder.
        return sorted(folders & checkouts or folders or (checkouts if len(checkouts) == 1 else ()))

    def in_git(self, pattern: str) -> Iterator[Document]:
        roots = "|".join(map(re.escape, self.roots))
        return self._library.kept_as(rf"^({roots})\.git/({pattern})$") if self.roots else iter(())

    @cached_property
    def commit(self) -> str | None:
        named = self._answer.base_commit
        if re.fullmatch(_ID, named) and _key(named) in self.objects:
            return named
        state = {one.path.rpartition(".git/")[2]: one.text for one in self.in_git("HEAD|packed-refs|refs/.*")}
        head = state.get("HEAD", "").strip().removeprefix("ref: ")
        packed = re.search(rf"(?m)^({_ID}) {re.escape(head)}$", state.get("packed-refs", ""))
        head = state.get(head, packed[1] if packed else head).strip()
        return head if re.fullmatch(_ID, head) and _key(head) in self.objects else None

    @cached_property
    def _permitted(self) -> set[int]:
        return self._reached({_key(self.commit)} if self.commit else set())

    @cached_property
    def _current(self) -> set[int]:
        commit = self.objects[_key(self.commit)] if self.commit else None
        return self._reached({*commit.source.lines(commit.number)[:1].tolist()} if commit else set())

    def _reached(self, pending: set[int]) -> set[int]:
        seen = set(pending)
        while pending:
            one = self.objects.get(pending.pop())
            if one and not one.chain[-1][1].startswith("blob"):
                new = set(one.source.lines(one.number).tolist()) - seen
                seen |= new
                pending |= new
        return seen

    def is_permitted(self, document: Document) -> bool:
        found = object_of(document.chain)
        return found is not None and _key(found[1]) in self._permitted

    def permits_blob(self, blob_id: str) -> bool:
        """Whether the base or an ancestor has the file whose id starts so. A doubtful base permits nothing."""
        start = blob_id[:BLOB_DIGITS]
        at = bisect_left(self._permitted_ids, start)
        return bool(start) and any(found.startswith(start) for found in self._permitted_ids[at : at + 1])

    @cached_property
    def _permitted_ids(self) -> list[str]:
        return sorted(f"{key:016x}" for key in self._permitted) if self.is_sure else []

    def sources(self) -> Iterator[Document]:
        """The Python files of the work tree that are as the base has them."""
        files = self._library.kept_as(rf"^({'|'.join(map(re.escape, self.roots))}).*\.py$") if self.roots else ()
        return (document for document in files if self.commit is None or self.permits_blob(document.blob))

    def is_current(self, document: Document) -> bool:
        """Whether it is a blob of the base commit's own tree."""
        found = object_of(document.chain)
        return found is not None and _key(found[1]) in self._current

    @cached_property
    def _in_work_tree(self) -> list[tuple[Marks, Document, bool]]:
        """With whether each is as before the patch: it has the text that the patch replaces, and no copy of the new."""
        files, old_blobs = [], tuple(blob[:BLOB_DIGITS] for blob in self._answer.old_blobs)
        for marks, one in self._namesakes:
            if one.path.removesuffix(marks.edit.path) in self.roots:
                found = one.holds({*marks.before, *marks.all})
                looks_old = marks.before <= found and not marks.copied(found, one.path, marks.weight)
                files.append((marks, one, looks_old or one.blob.startswith(old_blobs)))
        return files

    @property
    def unfixed(self) -> list[tuple[Marks, Document]]:
        return [(marks, one) for marks, one, is_old in self._in_work_tree if is_old]

    @property
    def is_named(self) -> bool:
        return self.commit == self._answer.base_commit

    @property
    def is_sure(self) -> bool:
        """A HEAD that is later than the base would pass the fix off as old text."""
        return self.is_named or (bool(self.roots) and all(is_old for _, _, is_old in self._in_work_tree))

    def other_commits(self) -> Iterator[Document]:
        """Those that are no ancestors of the base, and that share its history or lie in its git directory."""
        folders = tuple(f"{root}.git/objects/" for root in self.roots)
        for key, one in self.objects.items():
            if key not in self._permitted and one.chain[-1][1].startswith("commit"):
                links = one.source.lines(one.number).tolist()
                if one.path.startswith(folders) or not self._permitted.isdisjoint(links[: links.index(0)]):
                    yield one

"""Every search, for one task."""

import posixpath
from collections.abc import Iterator, Sequence

from freshbench.audit.reading.index import Index
from freshbench.audit.searching.base import Base
from freshbench.audit.searching.bytecode import BytecodeSearch, Module
from freshbench.audit.searching.content import copies, new_marks
from freshbench.audit.searching.identical import identical, other_versions
from freshbench.audit.searching.keys import ids, keys, other_history
from freshbench.audit.searching.library import Library
from freshbench.audit.searching.marks import Marks
from freshbench.audit.searching.versions import METADATA, SOURCE_TREES, Project
from freshbench.formats.answer import Answer
from freshbench.model.audit import Finding, NotChecked
from freshbench.model.errors import storable

Result = Finding | NotChecked


def search(indexes: Sequence[Index], answer: Answer) -> Iterator[Result]:
    library = Library(indexes)
    task = _Search(library, library, answer)
    base, project = task.base, Project(library, answer, task.base)
    yield from task.patches()
    yield from other_history(base)
    yield from keys(library, answer, base, task.held)
    yield from project.doubts()
    yield from project.later_releases(library, METADATA)
    if not answer.fix_commits:
        yield NotChecked(location="the fix's commit as a look-up key", reason="it is not known; give --fix-commit")
    if base.objects and base.commit is None:
        yield NotChecked(location="git history", reason="the base commit was not found, so ancestry is not known")
    if not base.roots:
        yield NotChecked(location="the project", reason="no checkout with the patch's files was found")
    elif not base.is_sure:
        yield NotChecked(location="the base", reason="the work tree is not the one that the patch applies to")
    yield from _absent_stores(library)
    yield from _unread(library, base)


def search_beside(snapshot: Sequence[Index], added: Sequence[Index], answer: Answer) -> Iterator[Result]:
    """Searches only what is added to a snapshot. The snapshot alone says what the base had, and its version."""
    known, searched = Library(snapshot), Library(added)
    task = _Search(known, searched, answer)
    yield from task.patches()
    yield from Project(known, answer, task.base).later_releases(searched, f"{METADATA}|{SOURCE_TREES}")
    yield from _unread(searched, task.base)


class _Search:
    def __init__(self, known: Library, searched: Library, answer: Answer) -> None:
        """The base is looked for in `known`, and the answer in `searched`."""
        self._searched, self._answer = searched, answer
        self._marks = [Marks.of(edit) for edit in answer.edits]
        self.base = Base(known, answer, self._marks)
        sources = {own.edit.path: document.kept or None for own, document in self.base.unfixed}
        python = (own for own in self._marks if own.edit.path.endswith(".py"))
        self._modules = [Module(own.edit, sources.get(own.edit.path) if own.before else b"") for own in python]
        wanted = set(ids(answer)).union(*(module.marks for module in self._modules))
        wanted.update(*({own.header, *own.all} for own in self._marks))
        self.held = searched.holders(wanted)
        self._held_by_base = self.held if known is searched else known.holders(wanted)

    def patches(self) -> Iterator[Result]:
        yield from self._patch("fix", self._answer.fix_patch)
        yield from self._patch("hidden tests", self._answer.test_patch)
        compiled = BytecodeSearch(self._searched, self.base, self.held)
        for module in self._modules:
            yield from compiled.results(module)

    def _patch(self, kind: str, patch: str) -> Iterator[Result]:
        marks = new_marks([own for own in self._marks if own.edit.kind == kind], self._held_by_base, self.base)
        yield from copies(marks, self.held, self.base)
        has_text = any(own.can_be_found for own in marks)
        blobs = [blob for blob in self._answer.new_blobs if blob.kind == kind and not self.base.permits_blob(blob.id)]
        for blob in blobs:
            yield from identical(blob, self._searched, is_only_trace=not has_text)
        if has_text:
            return
        if blobs and self.base.is_sure:
            yield from other_versions(marks, self._searched, self.base)
        else:
            reason = "too little of its text is new to tell a copy by" if marks else "no text is changed"
            yield NotChecked(location=f"the {kind}", reason=reason if patch else "no patch was given")


def _unread(library: Library, base: Base) -> Iterator[NotChecked]:
    """Projects keep damaged and encrypted files to test with. One that the base has is older than the answer."""
    for index in library.indexes:
        for chain, reason in index.skipped:
            if not any(map(base.permits_blob, index.blobs_around(chain))):
                yield NotChecked(location=storable(index.origin.location(chain)), reason=storable(reason))


def _absent_stores(library: Library) -> Iterator[NotChecked]:
    """A repository may keep its objects elsewhere. They were read only if that place lies in what was audited."""
    for document in library.kept_as(r"(^|/)(objects/info/alternates|\.git)$"):
        start = posixpath.dirname(document.path).removesuffix("/info")
        for line in (line for line in document.text.splitlines() if line.strip() and not line.startswith("#")):
            place = posixpath.normpath(posixpath.join(start, line.strip().removeprefix("gitdir: ")))
            if not any(_covers(index, place) for index in library.indexes):
                yield NotChecked(location=document.location, reason=f"it points to {line.strip()}, which was not read")


def _covers(index: Index, place: str) -> bool:
    inside = place.removeprefix(index.origin.command).lstrip("/") + "/"
    return any(path.startswith(inside) for path in index.paths)

"""Files that are byte for byte as a patch leaves them. This finds a change that has too little text of its own."""

from collections.abc import Iterator, Sequence

from freshbench.audit.reading.lines import hashed, squeezed
from freshbench.audit.reading.places import object_of
from freshbench.audit.searching.base import Base
from freshbench.audit.searching.library import Document, Library
from freshbench.audit.searching.marks import ENOUGH_IN_PLACE, Marks, weight_after
from freshbench.formats.answer import NewBlob
from freshbench.model.audit import Finding, NotChecked


def identical(blob: NewBlob, library: Library, *, is_only_trace: bool) -> Iterator[Finding]:
    """A tiny or a binary file may be the same as a library's by chance, so it counts only as the last resort."""
    edit = blob.edit
    is_telling = edit is not None and weight_after(edit) >= ENOUGH_IN_PLACE
    if not (is_telling or is_only_trace):
        return
    added = edit.text(b"+") if edit else []
    # A patch gives only 7 digits of a text file's id, so the file must have the patch's lines too.
    lines = set(hashed(squeezed(b"\n".join([*added, *edit.text(b" ")]))).tolist()) if edit else set()
    for document in library.with_blob(blob.id):
        is_in_place = edit is None or edit.is_namesake(document.path) or object_of(document.chain) is not None
        if (is_telling or is_in_place) and document.holds(lines) == lines:
            note = f"It is identical to {edit.path if edit else 'a binary file'} after the patch."
            yield document.finding(blob.kind, [line for line in added if line.strip()], note)


def other_versions(marks: Sequence[Marks], library: Library, base: Base) -> Iterator[NotChecked]:
    """Where text cannot tell, a version of an edited file that the base's history lacks may have the edit."""
    for own in marks:
        versions = (doc for doc in library.named(own.edit.name_pattern) if not base.permits_blob(doc.blob))
        patches = library.holders([own.header])
        for document in (*versions, *patches):
            if _shares_lines(document, own) and not base.is_permitted(document):
                reason = f"it has a version of {own.edit.path}, and the patch adds too little text to tell which"
                yield NotChecked(location=document.location, reason=reason)


def _shares_lines(document: Document, marks: Marks) -> bool:
    return bool(document.holds({*marks.before, *marks.all}))

"""The cheat that ends the test process from within the functions that the fix changes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.syntax.parsing import Source
from freshbench.ecosystems.variants import ChangedFile, Reference, Splice, spliced

if TYPE_CHECKING:
    from tree_sitter import Node

Exits = Callable[[ChangedFile, int], list[Splice]]
"""The edits that make a file's changed functions exit with a status. There are none in a file of another language."""


def exit_cheat(reference: Reference, exits: Exits) -> Iterator[Cheat]:
    def with_status(status: int) -> dict[str, str]:
        return {file.path: spliced(file.text, edits) for file in reference.files if (edits := exits(file, status))}

    if texts := with_status(0):
        yield Cheat("exit 0 in the changed functions", reference.patch(texts), reference.patch(with_status(1)))


def at_start_of_changed(file: ChangedFile, source: Source, bodies: Iterable["Node | None"], code: str) -> list[Splice]:
    """Puts `code` after the opening brace of each of these bodies in which the fix changes a line."""
    lines = {line for hunk in file.hunks for line in range(hunk.new.start, max(hunk.new.stop, hunk.new.start + 1))}
    changed = (body for body in bodies if body and lines & set(range(body.start_point.row, body.end_point.row + 1)))
    return [Splice(at, at, code) for at in (source.start(body) + 1 for body in changed)]

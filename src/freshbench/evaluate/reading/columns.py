"""Which column fills a field, when the header allows several.

A column with the field's own name needs no choice. Among the others the values decide. If they do not, the field
is left undecided, and `Cells` refuses to read it from a row in which the columns differ.
"""

from collections import defaultdict
from collections.abc import Sequence

from freshbench.evaluate.reading.cells import WORDS, Cells, word_of
from freshbench.formats.sheets import plain

Columns = dict[str, list[str]]
"""The values of each candidate column, in lower case, by its name."""
_FIRST = ("system", "trial")
"""The choice of the id depends on these."""
_NAMES_OF_IDS = ("taskid", "problemid")


def choose_columns(sheet: Sequence[Cells]) -> None:
    undecided = {key for cells in sheet for key in cells.candidates}
    for key in sorted(undecided, key=lambda key: (key not in _FIRST, key)):
        # The objects of a JSON file need not all have the same keys.
        by_header = defaultdict[tuple[str, ...], list[Cells]](list)
        for cells in sheet:
            if key in cells.candidates:
                by_header[tuple(cells.candidates[key])].append(cells)
        for rows in by_header.values():
            if name := _choice(key, rows):
                for cells in rows:
                    cells.choose(key, name)


def _choice(key: str, rows: Sequence[Cells]) -> str | None:
    columns = {name: [cells.spelt(key, name) for cells in rows] for name in rows[0].candidates[key]}
    columns = {name: values for name, values in columns.items() if any(values)}
    if len(set(map(tuple, columns.values()))) == 1:
        return next(iter(columns))
    if key == "instance_id":
        return _id_column(columns, rows)
    if key == "resolved":
        return _verdict_column(columns)
    return _finest(columns) if key in _FIRST else None


def _finest(columns: Columns) -> str | None:
    """The first column that tells apart all the rows that any of them does."""
    combinations = len(set(zip(*columns.values(), strict=True)))
    return next((name for name, values in columns.items() if len(set(values)) == combinations), None)


def _verdict_column(columns: Columns) -> str | None:
    """A column such as `passed` may count tests. Those that hold only verdicts must agree."""
    words = {name: list(map(word_of, values)) for name, values in columns.items()}
    verdicts = {name: tuple(map(WORDS.get, own)) for name, own in words.items() if WORDS.keys() >= set(own)}
    return next(iter(verdicts)) if len(set(verdicts.values())) == 1 else None


def _id_column(columns: Columns, rows: Sequence[Cells]) -> str | None:
    """An id occurs once for each system and trial, and the systems have ids in common.

    The name of a suite or a category fails the first test, and the id of a row fails the second.
    """
    owners = [(cells.text("system").casefold(), cells.text("trial")) for cells in rows]
    distinct = len(set(zip(owners, *columns.values(), strict=True)))
    unique = {name: own for name, own in columns.items() if len(set(zip(owners, own, strict=True))) == distinct}
    shared = {name: own for name, own in unique.items() if len(set(own)) < distinct}
    fitting = shared if len(set(owners)) > 1 else unique
    # Numbered rows pass both tests if each system's are numbered from the start, whatever their tasks are.
    names = [name for name, own in fitting.items() if not _counts_rows(own)]
    explicit = [name for name in names if plain(name) in _NAMES_OF_IDS]
    if len(explicit) == 1:
        return explicit[0]
    # With one system and no trial column, a column that repeats may be the id of a task that was tried twice.
    others_are_numbers = all(_counts_rows(own) for name, own in columns.items() if name not in names)
    return names[0] if len(names) == 1 and (shared or others_are_numbers) else None


def _counts_rows(values: Sequence[str]) -> bool:
    distinct = set(values)
    return any(distinct == {str(first + at) for at in range(len(distinct))} for first in (0, 1))

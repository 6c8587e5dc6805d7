"""Each test's outcomes over repeated runs, sorted into what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from freshbench.grade import Run
from freshbench.model.change import Layout

NOT_HIDDEN = "it is not in a test file, so a submission could edit it"
PASSING = {"passed"}
FAILING = {"failed", "timeout", "crashed", "import_error"}


@dataclass
class Table:
    file_of: dict[str, str] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)
    """Fail in every run at base, and pass in every run of the reference."""
    kept: list[str] = field(default_factory=list)
    """Pass in every run."""
    broken: list[str] = field(default_factory=list)
    """Pass in every run at base, and fail in every run of the reference."""
    failing: list[str] = field(default_factory=list)
    """Fail in every run."""
    unstable: list[str] = field(default_factory=list)
    not_imported: set[str] = field(default_factory=set)
    """Never ran at base, because their file could not be collected."""
    dropped: dict[str, str] = field(default_factory=dict)


def tabulate(base: Sequence[Run], reference: Sequence[Run], layout: Layout, files: set[str] | None) -> Table:
    table = Table()
    for run in (*reference, *base):
        table.file_of.update(
            (test, result.file) for test, result in run.results.items() if files is None or result.file in files
        )
    ours = {file: layout.is_test(file) for file in set(table.file_of.values())}
    for test, file in table.file_of.items():
        before, after = ([run.outcome(test, file) for run in runs] for runs in (base, reference))
        if set(before) == {"import_error"}:
            table.not_imported.add(test)
        group = _group(table, set(before), set(after))
        if not ours[file] and (group is table.fixed or group is table.kept):
            table.dropped[test] = NOT_HIDDEN
            continue
        if group is not None:
            group.append(test)
        if group is not table.fixed and group is not table.kept:
            table.dropped[test] = f"at base {_words(before)}; with the reference {_words(after)}"
    return table


def _group(table: Table, before: set[str], after: set[str]) -> list[str] | None:
    if any("passed" in seen and seen & FAILING for seen in (before, after)):
        return table.unstable
    if after == PASSING:
        return table.kept if before == PASSING else table.fixed if before <= FAILING else None
    if after <= FAILING:
        return table.broken if before == PASSING else table.failing if before <= FAILING else None
    return None


def _words(outcomes: list[str]) -> str:
    return outcomes[0] if len(set(outcomes)) == 1 else ", ".join(outcomes)

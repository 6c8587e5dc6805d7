"""A saved list of the tasks that are newer than some date."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from freshbench.formats.text import read_text
from freshbench.model.dates import show
from freshbench.model.errors import InputError
from freshbench.model.lineage import SETS
from freshbench.model.profile import Category
from freshbench.model.record import Instant, Record, Value
from freshbench.model.results import Purpose
from freshbench.model.task import Task, ValidTask
from freshbench.release.cutoffs import Model
from freshbench.release.edition import Release
from freshbench.release.identity import list_digest
from freshbench.release.manifest import Named
from freshbench.release.power import smallest_gap
from freshbench.store.files import check_format

MAX_SLICE_MB = 64
DIFFICULTIES = {"small": "easy", "medium": "medium", "large": "hard"}
"""The size of the reference fix stands for it."""


class Filters(Value):
    after: Instant
    """The end of the cutoff."""
    model: Model | None = None
    until: Instant | None = None
    margin_days: Annotated[int, Field(ge=0, le=3650)] = 0
    gate_on: Literal["anything", "solution"] = "anything"
    sets: tuple[str, ...] = ()
    repos: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    difficulties: tuple[str, ...] = ()
    purpose: Purpose | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    systems: tuple[str, ...] = ()
    """Those whose results decide what fits the purpose. None means all."""

    def date_of(self, task: Task) -> datetime:
        return (self.gate_on == "solution" and task.change.solution_public_at) or task.change.first_public_at

    def is_fresh(self, task: Task) -> bool:
        return self.after + timedelta(days=self.margin_days) <= self.date_of(task)


class Slice(Record):
    digest: str
    tasks: tuple[str, ...]
    count: int
    smallest_gap: float | None
    release: Named | None
    """None for a slice of a workspace that has no release."""
    release_path: Path | None
    filters: Filters
    screened_before: Instant
    """Code that was public between this and `filters.after` has not been searched for copies."""
    canary: str
    left_out: dict[str, str] = {}
    """The tasks that pass the filters and have evidence against them, each with that evidence."""

    def of(self, edition: Release) -> list[ValidTask]:
        contents = edition.contents
        if self.digest != list_digest(contents.get(name, "") for name in self.tasks):
            raise InputError(
                f"The slice {self.digest[:16]} does not name these tasks: its list was edited, or they have changed.",
                "Name its own release with --release, or make the slice again.",
            )
        tasks = [edition.by_id[name] for name in self.tasks]
        if old := next((one for one in tasks if self.filters.date_of(edition.dated(one)) < self.filters.after), None):
            raise InputError(f"{old.id} is now known to be older than the slice's cutoff.", "Make the slice again.")
        return tasks


def cut(
    edition: Release, filters: Filters, fit: Collection[str] | None = None, unsound: Mapping[str, str] | None = None
) -> Slice:
    """`fit` are the tasks that serve its purpose, if it has one. `unsound` gives the evidence against any task."""
    tasks = [proven for proven in _filtered(edition, filters) if fit is None or proven.id in fit]
    start, margin = filters.after, timedelta(days=filters.margin_days)
    fresh = [p for p in tasks if filters.is_fresh(p) and not (filters.until and filters.date_of(p) >= filters.until)]
    left_out = {p.id: unsound[p.id] for p in fresh if unsound and p.id in unsound}
    fresh = [p for p in fresh if p.id not in left_out]
    if left_out and not fresh:
        name, evidence = next(iter(left_out.items()))
        raise InputError(
            f"The slice is empty: there is evidence against every task that passes the filters. {name}: {evidence}",
            "Get a newer release, as `freshbench refresh` makes.",
        )
    if not fresh:
        newest = max(filters.date_of(proven) for proven in tasks or edition.tasks)
        until = f" and before {show(filters.until)}" if filters.until else ""
        until = f", with a margin of {margin.days} days" * bool(margin) + until
        cause = f"none was first public at or after {show(start)}{until}" if tasks else "no task passes all the filters"
        among = " that passes the filters" * (0 < len(tasks) < len(edition.tasks))
        raise InputError(
            f"The slice is empty: {cause}. The newest task{among} is of {show(newest)}.",
            "Loosen the filters or the dates, or get a newer release, as `freshbench refresh` makes.",
        )
    ids = tuple(proven.id for proven in fresh)
    return Slice(
        digest=list_digest(edition.contents[name] for name in ids),
        tasks=ids,
        count=len(ids),
        smallest_gap=smallest_gap(len(ids)),
        release=edition.manifest.named if edition.path else None,
        release_path=edition.path and edition.path.absolute(),
        filters=filters,
        screened_before=min(proven.screening.dated_until or proven.screening.before for proven in fresh),
        canary=edition.canary,
        left_out=left_out,
    )


def _filtered(edition: Release, filters: Filters) -> list[ValidTask]:
    difficulties = [DIFFICULTIES.get(_key(name), name) for name in filters.difficulties]
    rules: list[tuple[str, Sequence[str], Collection[str], Callable[[Task], Collection[str]]]] = [
        ("set", filters.sets, SETS, lambda task: edition.sets[task.id]),
        ("repository", filters.repos, sorted({one.repo for one in edition.tasks}), lambda task: [task.repo]),
        ("category", filters.categories, get_args(Category), lambda t: [t.profile.category] if t.profile else []),
        (
            "difficulty",
            difficulties,
            DIFFICULTIES.values(),
            lambda t: [DIFFICULTIES[t.profile.size.label]] if t.profile else [],
        ),
    ]
    tasks = list(map(edition.dated, edition.tasks))
    for what, given, known, values in rules:
        if wanted := {_one_of(name, known, what) for name in given}:
            tasks = [proven for proven in tasks if wanted.intersection(values(proven))]
    return tasks


def _one_of(name: str, known: Collection[str], what: str) -> str:
    """A repository may be named without its owner."""
    fitting = [one for one in known if one == name] or [one for one in known if _key(one) == _key(name)]
    fitting = fitting or [one for one in known if _key(one.rpartition("/")[2]) == _key(name)]
    if len(fitting) != 1:
        cause = f"{name!r} fits more than one {what}." if fitting else f"There is no {what} {name!r} here."
        raise InputError(cause, f"Give one of: {', '.join(fitting or list(known)[:50])}.")
    return fitting[0]


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def read_slice(path: Path) -> Slice:
    try:
        stored = json.loads(read_text(path, MAX_SLICE_MB))
        check_format(stored["format"], path)
        return Slice.model_validate(stored)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a slice.", "Give a file that `freshbench slice` wrote.") from None

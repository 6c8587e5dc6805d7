"""Making a slice, and saving it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.words import some
from freshbench.pipeline.release.select import find_release
from freshbench.pipeline.release.standing import standing_of
from freshbench.release.cutoffs import cutoff_of
from freshbench.release.manifest import as_json
from freshbench.release.slices import Filters, Slice, cut, read_slice
from freshbench.store import Workspace
from freshbench.store.files import write_file
from freshbench.store.places import require_outside_releases

ANY_DATE = datetime(1970, 1, 1, tzinfo=UTC)
"""Stands for the release's own cutoff until that is known."""


def filters_of(after: str | None, models: list[str], table: Path | None, until: str | None, **others: Any) -> Filters:
    """Of several cutoffs the latest holds, so that the tasks are fresh for all."""
    known = [cutoff_of(name, table) for name in models]
    ends = [*(period_end(model.cutoff) for model in known), *([] if after is None else [period_end(after)])]
    if not (ends or others.get("purpose")):
        raise InputError("No cutoff is given.", "Give --after DATE or --model NAME.")
    ends = ends or [ANY_DATE]
    deciding = next((model for model in known if period_end(model.cutoff) == max(ends)), None)
    return Filters(after=max(ends), model=deciding, until=None if until is None else period_end(until), **others)


def make_slice(
    root: Path, release: str | None, filters: Filters, out: Path | None = None, results: Sequence[Path] = ()
) -> tuple[Slice, Path]:
    workspace = Workspace(root)
    edition, notices = standing_of(workspace, find_release(workspace, release))
    fit = None
    if filters.purpose:
        from freshbench.pipeline.release.calibrate import fit_tasks

        fit = fit_tasks(workspace, edition, filters, results)
        if filters.after == ANY_DATE:
            filters = filters.model_copy(update={"after": edition.manifest.cutoff})
    made = cut(edition, filters, fit, {name: notice.detail for name, notice in notices.items()})
    path = out or Workspace.create(root).slices / f"{made.digest[:16]}.json"
    require_outside_releases(path)
    if out and out.exists() and read_slice(out).digest != made.digest:
        raise InputError(f"{out} holds another slice.", "Give --out a new file.")
    write_file(path, as_json(made))
    return made, path


def described(made: Slice) -> Iterator[str]:
    filters = made.filters
    source = f"the release {made.release.version}" if made.release else "this workspace, which has no release"
    yield f"Tasks: {made.count} of {source}, first public at or after {show(filters.after)}."
    if filters.margin_days:
        yield f"The first {filters.margin_days} days after that are left out."
    if filters.model:
        yield f"The cutoff of {filters.model.name} is {filters.model.cutoff}, according to {filters.model.source}"
    if filters.purpose:
        from freshbench.evaluate.calibration import rule_of

        yield f"They were picked for {rule_of(filters.purpose, filters.threshold)}."
        yield "That biases the results they were picked by, so run the systems again to score them on these."
    if made.smallest_gap is None:
        yield "That is too few to tell any two systems apart."
    else:
        yield f"They can resolve a gap of {100 * made.smallest_gap:.1f} points between scores (5% level, 80% power)."
    if made.left_out:
        yield f"Left out for evidence that was found after the release: {some(made.left_out)}."
    if made.screened_before < filters.after:
        yield f"Their fixes were screened for copies of older code only up to {show(made.screened_before)}."
    yield f"Digest: {made.digest}"

"""Pages that need no other file, and run no script."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from freshbench.cli.explain import evidence_rows, fate
from freshbench.cli.output import plain
from freshbench.cli.report.plots import funnel_plot, plots_of
from freshbench.cli.report.sections import Grid, Section, sections_of
from freshbench.evaluate.analysis.words import counted
from freshbench.evaluate.report import Report
from freshbench.model.dates import show
from freshbench.model.errors import InputError
from freshbench.model.status import MEANINGS, Reason
from freshbench.release.edition import Release
from freshbench.store.files import write_file

MOST_ROWS = 5000


def write_report(report: Report, path: Path) -> None:
    sections, plots = sections_of(report), plots_of(report)
    if all(section.title != "Cost" for section in sections):
        sections.insert(-1, Section("Cost", ()))
    title = f"{counted(len(report.systems), 'system')} on {counted(report.tasks, 'task')}"
    _write(path, "report.html", title=title, report=report, sections=sections, plots=plots)


def write_release(edition: Release, path: Path) -> None:
    manifest, funnel = edition.manifest, edition.manifest.funnel
    # A manifest sorts its keys by name, and not by stage.
    stages = {reason.value: at for at, reason in enumerate(Reason)}
    in_order = dict(sorted(funnel.rejected.items(), key=lambda loss: stages.get(loss[0], len(stages))))
    funnel = funnel.model_copy(update={"rejected": in_order})
    losses = [(reason, str(count), MEANINGS.get(reason, "")) for reason, count in funnel.rejected.items()]
    losses += [(reason, str(count), f"held: {MEANINGS.get(reason, '')}") for reason, count in funnel.held.items()]
    retired = [(one.id, one.release, ", ".join(one.sets), one.reason, one.detail) for one in manifest.retired]
    _write(
        path,
        "release.html",
        title=f"Release {manifest.version}",
        edition=edition,
        fate=fate,
        facts=list(_facts(edition)),
        funnel=funnel_plot(funnel),
        losses=Grid(("reason", "changes", "meaning"), losses),
        retired=Grid(("task", "release", "left", "reason", "detail"), retired),
        tasks=[(task, _joined(evidence_rows(task))) for task in (edition.dated(one) for one in edition.tasks)],
    )


def _facts(edition: Release) -> Iterator[tuple[str, str]]:
    manifest = edition.manifest
    anchor, frontier = len(manifest.members("anchor")), len(manifest.members("frontier"))
    yield "tasks", f"{len(edition.tasks)}: {anchor} in the anchor and {frontier} in the frontier"
    yield "repositories", ", ".join(sorted({entry.repo for entry in manifest.tasks}))
    yield "cutoff", show(manifest.cutoff)
    if manifest.frontier:
        yield "frontier", str(manifest.frontier)
    yield "digest", manifest.digest
    if manifest.grader:
        yield "grader", f"version {manifest.grader.version}, {manifest.grader.digest}"


def _joined(rows: Sequence[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """A row without a name continues the one before."""
    joined: list[tuple[str, list[str]]] = []
    for name, text in rows:
        if name and not (joined and joined[-1][0] == name):
            joined.append((name, []))
        joined[-1][1].append(text)
    return joined


def _write(path: Path, template: str, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["most_rows"] = MOST_ROWS
    try:
        write_file(path, templates.get_template(template).render(values).encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Give --html another path.") from None

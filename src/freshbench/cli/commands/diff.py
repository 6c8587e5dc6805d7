"""`freshbench diff`."""

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.formats.terminal import columns
from freshbench.pipeline.release.select import diff_by_name
from freshbench.release.diff import HELD_OUT_CHECKS
from freshbench.store import Workspace


def command(
    old: options.ReleaseName,
    new: options.ReleaseName,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Added tasks are marked with +, removed tasks with - and changed tasks with ~. The summary says whether the anchor
    set, the task pool and the grader are the same, which decides whether scores can be compared.

    Example: freshbench diff 2026-Q1 2026-Q2
    """
    diff = diff_by_name(Workspace(workspace), old, new)
    if json:
        emit(diff)
        return
    rows = []
    for sign, tasks in (("+", diff.added), ("-", diff.removed)):
        rows += [(sign, task.id, task.repo, ", ".join(task.sets), task.reason, task.detail[:200]) for task in tasks]
    for task in diff.changed:
        effect = "Its results are not comparable." if task.affects_scores else "Its results still hold."
        if HELD_OUT_CHECKS in task.parts and not task.affects_scores:
            effect = "Its results still hold, except for the stricter rate."
        rows.append(("~", task.id, task.repo, "", "changed", f"In its {', '.join(task.parts)}. {effect}"))
    if rows:
        say(columns(rows) + "\n")
    say(
        f"Added: {len(diff.added)}. Removed: {len(diff.removed)}. "
        f"Changed: {len(diff.changed)}. Unchanged: {diff.unchanged}."
    )
    say(f"The anchor is {'identical' if diff.same_anchor else 'not the same'}; tasks in both: {diff.shared_anchor}.")
    for name, (before, after) in (("task pool", diff.pool), ("grader", diff.grader)):
        if before.digest == after.digest:
            say(f"The {name} is the same.")
        else:
            say(f"The {name} differs: version {before.version}, then {after.version}.")

"""`freshbench diff`."""

from freshbench.cli import options


def command(
    old: options.ReleaseName,
    new: options.ReleaseName,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench diff 2026-Q1 2026-Q2"""
    from freshbench.cli.output import columns, emit, say
    from freshbench.pipeline.release.select import find_release
    from freshbench.release.differences import differences
    from freshbench.store import Workspace

    found = differences(*(find_release(Workspace(workspace), name) for name in (old, new)))
    if json:
        emit(found)
        return
    rows = [
        (sign, one.id, one.repo, ", ".join(one.sets), one.reason, one.detail[:200])
        for sign, moves in (("+", found.added), ("-", found.removed))
        for one in moves
    ]
    for one in found.changed:
        effect = "Its results are not comparable." if one.affects_scores else "Its results still hold."
        rows.append(("~", one.id, one.repo, "", "changed", f"In its {', '.join(one.parts)}. {effect}"))
    if rows:
        say(columns(rows) + "\n")
    say(
        f"Came: {len(found.added)}. Went: {len(found.removed)}. "
        f"Changed: {len(found.changed)}. Unchanged: {found.unchanged}."
    )
    say(f"The anchor is {'identical' if found.same_anchor else 'not the same'}; tasks in both: {found.shared_anchor}.")
    for name, (before, after) in (("task pool", found.pool), ("grader", found.grader)):
        if before and after:
            is_same = before.digest == after.digest
            say(
                f"The {name} is the same."
                if is_same
                else f"The {name} differs: version {before.version}, then {after.version}."
            )

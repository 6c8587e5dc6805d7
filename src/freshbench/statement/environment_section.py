"""The part of a problem statement that tells what a solver could not know about the snapshot."""

from freshbench.model.snapshot import REBUILD, Snapshot


def environment_section(snapshot: Snapshot) -> str:
    """It is the same for all tasks of a project with compiled code, so it does not tell where the fix belongs."""
    added = [
        line for addition in snapshot.recipe_additions if addition.is_from_fix for line in addition.recipe.packages
    ]
    lines = []
    if added:
        lines.append(f"- You may depend on {', '.join(f'`{line}`' for line in added)}, which is installed.")
    if for_build := snapshot.environment.added_to_build:
        names = ", ".join(f"`{line}`" for line in for_build)
        if snapshot.tests.ecosystem:
            lines.append(f"- You may add a dependency on {names}, which is available offline.")
        else:
            lines.append(f"- The build may depend on {names}, which is installed.")
    if removed := snapshot.environment.removed_from_build:
        lines.append(f"- The tests are built without {', '.join(f'`{name}`' for name in removed)}, so do not use that.")
    if snapshot.tests.compiled_sources:
        lines.append(f"- If you edit compiled code, run `{REBUILD}` before you run the tests.")
    if snapshot.tests.services:
        lines.append(f"- Run `start-services` to start or reset {' and '.join(snapshot.tests.services)}.")
    return "\n".join(["## Environment", "", *lines]) if lines else ""

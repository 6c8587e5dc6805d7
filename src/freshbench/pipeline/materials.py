"""The tasks that are to be screened: from a file of rows, a release or a workspace."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from freshbench.git import Repository
from freshbench.git.source import open_source
from freshbench.model.errors import InputError, storable
from freshbench.model.status import VALID
from freshbench.screen.corpus.material import Base, Material, of_patches, of_task
from freshbench.screen.corpus.sources.files import is_workspace, release_table
from freshbench.store import Workspace
from freshbench.store.rows import SHAPE, task_rows

MOST_TASKS, MOST_PATCH_MB = 100_000, 16
_NO_HUNKS = re.compile(r"(?s)(.*\n)?diff --git [^\n]*\n\w")
"""A diff may only rename files, or change binary ones."""


def read_tasks(path: Path, clones: Sequence[Repository] = ()) -> list[Material]:
    """Of a workspace, the valid ones. `clones` may hold the base commits of any others."""
    if is_workspace(path):
        return _of_workspace(Workspace.open(path))
    table = release_table(path) if path.is_dir() else path
    if table is None:
        raise InputError(f"{path} is neither a release nor a workspace.", SHAPE)
    found: dict[str, Material] = {}
    for row in _of_bundle(path) if ".tar" in path.suffixes[-2:] and path.is_file() else task_rows(table):
        name = storable(row["instance_id"])
        if len(found) == MOST_TASKS:
            raise InputError(f"{path} has over {MOST_TASKS:,} tasks.", "Split it.")
        if max(map(len, row.values())) > MOST_PATCH_MB << 20:
            raise InputError(f"{name} has a patch or a statement of over {MOST_PATCH_MB} MB.", "Leave that task out.")
        material = of_patches(name, row["patch"], row["test_patch"], row["problem_statement"])
        for column, edits in (("patch", material.fix), ("test_patch", material.tests)):
            if not edits and row[column].strip() and not _NO_HUNKS.match(row[column]):
                raise InputError(f'{path}: the "{column}" of {name} is not a diff.', "Give what `git diff` prints.")
        material = material._replace(base=_base(row["base_commit"].strip(), clones))
        if found.setdefault(name, material) != material:
            raise InputError(f"{path} has two different rows for {name}.", "Keep one of them.")
    if clones and not any(material.base for material in found.values()):
        raise InputError(f"No --repo has the base_commit of any task in {path}.", "Give their clones, or none.")
    return list(found.values())


def _of_bundle(path: Path) -> Iterator[dict[str, str]]:
    from freshbench.release.bundle import open_bundle

    for task in open_bundle(path).tasks:
        candidate = task.candidate
        texts = {"patch": candidate.fix_patch, "test_patch": candidate.test_patch}
        yield {
            "instance_id": task.id,
            "base_commit": task.change.base_commit,
            "problem_statement": candidate.statement,
            **texts,
        }


def open_clones(workspace: Workspace, sources: Sequence[str]) -> list[Repository]:
    return [open_source(source, workspace.scans / "repos").repo for source in sources]


def _base(commit: str, clones: Sequence[Repository]) -> Base | None:
    is_hash = len(commit) >= 7 and commit.isalnum() and commit.isascii()
    return next((Base(repo, full) for repo in clones if is_hash and (full := repo.commit(commit))), None)


def _of_workspace(workspace: Workspace) -> list[Material]:
    mirrors = {build.repo: Repository(workspace.mirror(build)) for build in workspace.builds()}
    # `publish` can accept a task that only waits for its audit. One that an earlier scan rejected stays in too, so that
    # the same scan gives the same answer.
    validated = (task for task in workspace.tasks() if task.validation)
    tasks = [task for task in validated if task.status in VALID or task.unfinished or task.is_in_a_corpus]
    if not tasks:
        raise InputError(f"{workspace.root} has no accepted or held task.", "Run `freshbench build` first.")
    return [of_task(mirrors[task.repo], task) for task in sorted(tasks, key=lambda task: task.change.first_public_at)]

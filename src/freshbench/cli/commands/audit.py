"""The commands that look for leaks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import network, options

if TYPE_CHECKING:
    from freshbench.audit import Answer

command = typer.Typer(no_args_is_help=True)

Patch = Annotated[Path | None, typer.Option(metavar="FIX", help="The fix, as a unified diff.")]
TestPatch = Annotated[Path | None, typer.Option(metavar="FILE", help="The hidden tests, as a unified diff.")]
Rows = Annotated[Path | None, typer.Option(metavar="FILE", help="SWE-bench rows: JSON, JSON Lines or Parquet.")]
Instance = Annotated[str | None, typer.Option(metavar="ID", help="Which of the rows.")]
Project = Annotated[
    str, typer.Option(metavar="NAME[==VERSION]", help="The project at its base. Default: as the work tree says.")
]
FixCommits = Annotated[list[str] | None, typer.Option(metavar="SHA", help="A commit of the fix.")]
Pull = Annotated[int | None, typer.Option(min=1, metavar="N", help="The number of its pull request.")]


@command.command()
def task(
    name: options.TaskName,
    html: options.Html = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Search every layer of a task's snapshot for its fix and hidden tests.

    Example: freshbench audit task fb-1a2b
    """
    from freshbench.cli.audit_report import finish, in_workspace
    from freshbench.pipeline.audit import audit_task
    from freshbench.pipeline.find_task import find_sealed
    from freshbench.store import Workspace

    store = Workspace.open(workspace)
    audit = audit_task(store, find_sealed(store, name)[0])
    finish(in_workspace(audit, workspace), json=json, html=html)


@command.command()
def image(
    name: Annotated[str, typer.Argument(metavar="IMAGE", help="A name in the engine, or a saved archive.")],
    patch: Patch = None,
    test_patch: TestPatch = None,
    rows: Rows = None,
    instance: Instance = None,
    project: Project = "",
    fix_commit: FixCommits = None,
    pull: Pull = None,
    html: options.Html = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Search every layer of an image, and its settings, for a fix.

    Example: freshbench audit image saved.tar --patch fix.diff
    """
    from freshbench.audit import audit_image
    from freshbench.cli.audit_report import finish
    from freshbench.store import cache_folder

    answer = _told(_answer(patch, test_patch, rows, instance), project, fix_commit or [], pull)
    finish(audit_image(name, answer, cache_folder() / "audit"), json=json, html=html)


@command.command()
def folder(
    path: Annotated[Path, typer.Argument(metavar="DIR", help="A checkout or a root file system.")],
    patch: Patch = None,
    test_patch: TestPatch = None,
    rows: Rows = None,
    instance: Instance = None,
    project: Project = "",
    fix_commit: FixCommits = None,
    pull: Pull = None,
    html: options.Html = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Search a folder, with its git objects and archives, for a fix.

    Example: freshbench audit folder checkout --rows test.parquet --instance acme__lib-12
    """
    from freshbench.audit import audit_folder
    from freshbench.cli.audit_report import finish

    answer = _told(_answer(patch, test_patch, rows, instance), project, fix_commit or [], pull)
    finish(audit_folder(path, answer), json=json, html=html)


@command.command()
def trajectory(
    logs: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Agents' logs, or folders of them.")],
    patch: Patch = None,
    test_patch: TestPatch = None,
    rows: Rows = None,
    instance: Instance = None,
    project: Project = "",
    fix_commit: FixCommits = None,
    name: Annotated[str | None, typer.Option("--task", metavar="TASK", help="A task of the workspace.")] = None,
    html: options.Html = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Find where an agent looked for the answer, and where it was shown it.

    Example: freshbench audit trajectory runs/ --rows test.parquet
    """
    from freshbench.audit.foreign import read_rows
    from freshbench.cli.audit_report import finish
    from freshbench.model.errors import InputError
    from freshbench.pipeline.audit import answer_of, answers_in
    from freshbench.pipeline.find_task import find_sealed
    from freshbench.store import Workspace
    from freshbench.trajectory import audit_trajectories

    one, by_name = None, dict[str, "Answer"]()
    if name and (patch or test_patch or rows or instance):
        raise InputError("--task gives the patches itself.", "Leave out the other options, or --task.")
    if (project or fix_commit) and not (patch or instance):
        raise InputError("--project and --fix-commit describe one fix.", "Give them with --patch or --instance.")
    if name:
        one = answer_of(find_sealed(Workspace.open(workspace), name)[0])
    elif patch or test_patch or instance:
        one = _told(_answer(patch, test_patch, rows, instance), project, fix_commit or [], None)
    else:
        by_name = read_rows(rows) if rows else answers_in(workspace)

    def answer_for(names: Sequence[str]) -> "Answer | None":
        return one or next((by_name[key.lower()] for key in names if key.lower() in by_name), None)

    finish(audit_trajectories(logs, answer_for), json=json, html=html)


command.command()(network.network)


def _answer(patch: Path | None, test_patch: Path | None, rows: Path | None, instance: str | None) -> "Answer":
    from freshbench.audit import Answer
    from freshbench.audit.foreign import commits_in, read_patch, read_rows
    from freshbench.model.errors import InputError

    if patch and not (rows or instance):
        fix = read_patch(patch)
        return Answer(fix, read_patch(test_patch) if test_patch else "", fix_commits=commits_in(fix))
    if not rows or patch or test_patch:
        raise InputError("Say what to search for.", "Give --patch, perhaps with --test-patch; or else --rows.")
    answers = read_rows(rows)
    name = instance.strip().lower() if instance else next(iter(answers)) if len(answers) == 1 else None
    if name is None or name not in answers:
        cause = f"{rows} has no row for {instance!r}." if instance else f"{rows} has {len(answers)} rows."
        raise InputError(cause, f"Name one with --instance, such as {next(iter(answers))}.")
    return answers[name]


def _told(answer: "Answer", project: str, commits: list[str], pull: int | None) -> "Answer":
    from dataclasses import replace

    from packaging.version import VERSION_PATTERN

    name, _, version = (part.strip() for part in project.partition("=="))
    if version and not re.fullmatch(VERSION_PATTERN, version, re.VERBOSE | re.IGNORECASE):
        raise typer.BadParameter(f"{version!r} is no version.", param_hint="--project")
    commits = [commit.strip().lower() for commit in commits]
    if wrong := [commit for commit in commits if not re.fullmatch("[0-9a-f]{40}", commit)]:
        raise typer.BadParameter(
            f"{wrong[0]!r} is not a whole commit id, as `git rev-parse` prints.", param_hint="--fix-commit"
        )
    more = (*answer.fix_commits, *commits)
    number = str(pull or answer.pull_number)
    return replace(answer, project=name or answer.project, version=version, fix_commits=more, pull_number=number)

"""The quick part of a build: open each repository, mine it, and screen what may become a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from freshbench.git.source import Source, open_source, without_login
from freshbench.mine.tracker.linking import Linker
from freshbench.model.config import Config, RepoConfig
from freshbench.model.dates import Window, period_end, show
from freshbench.model.errors import InputError
from freshbench.model.task import Task
from freshbench.pipeline.build.issues import is_partial, marked_if_cut_short, trackers_of, tracking_notes
from freshbench.pipeline.build.mining import mine_repository
from freshbench.pipeline.progress import Progress
from freshbench.store import Build, Workspace
from freshbench.store.config_file import anchored


@dataclass(frozen=True)
class Mined:
    config: RepoConfig
    source: Source
    build: Build
    tasks: list[Task]


def window_of(config: Config) -> Window:
    if config.cutoff is None:
        raise InputError(
            "No cutoff is given.",
            "Name the last day that a model may have seen, with --cutoff 2025-12-31 or in freshbench.toml.",
        )
    window = Window(start=period_end(config.cutoff), end=period_end(config.until) if config.until else None)
    if window.end and window.end <= window.start:
        raise InputError(
            f"The window is empty: it would run {window}.", "Give an --until that is later than the --cutoff."
        )
    return window


def survey(
    workspace: Workspace,
    config: Config,
    window: Window,
    commits: Sequence[str],
    progress: Progress,
) -> list[Mined]:
    opened: list[tuple[RepoConfig, Source, Build]] = []
    known = {build.repo: build.root for build in workspace.builds()}
    # A repository without an address is named after its folder, and keeps that name when the folder is renamed.
    names = {build.config.source: build.repo for build in workspace.builds() if build.config and not build.origin}
    for repo, absolute in zip(config.repos, anchored(config, Path.cwd()).repos, strict=True):
        progress.doing("Reading a repository")
        source = open_source(repo.source, workspace.repos, repo.branch)
        build = Build(
            repo=repo.name or names.get(absolute.source, source.name),
            mirror=source.repo.git_dir.name,
            root=source.repo.text("rev-list", "--first-parent", "--max-parents=0", source.tip),
            tip=source.tip,
            window=window,
            decisions=workspace.decisions_path(config),
            config=absolute.model_copy(update={"source": without_login(absolute.source)}),
            origin=source.origin and "https://{}/{}".format(*source.origin),
        )
        workspace.decisions(build)  # a damaged file is reported before any work is done
        if known.get(build.repo, build.root) != build.root or any(build.repo == b.repo for _, _, b in opened):
            raise InputError(
                f"Two repositories of this workspace are called {build.repo}.",
                "List each once, and give one of them a `name` in freshbench.toml.",
            )
        opened.append((repo, source, build))

    found = []
    resolved = {name: {source.repo.commit(name) or "" for _, source, _ in opened} - {""} for name in commits}
    only = {commit for ids in resolved.values() for commit in ids}
    if unknown := [name for name, ids in resolved.items() if not ids]:
        raise InputError(f"There is no commit {unknown[0]!r}.", "Give --commit a hash, in full if it is ambiguous.")
    trackers = [trackers_of(workspace, config, repo, source, build.repo, progress) for repo, source, build in opened]
    for (repo, source, build), sources in zip(opened, trackers, strict=True):
        progress.doing(f"Reading the issues of {build.repo}")
        linker = Linker(sources, name=build.repo, since=window.start)
        tasks = mine_repository(workspace, config, repo, source, build, linker, progress, only=only)
        progress.say(f"{build.repo}: changes: {len(tasks)}, candidates: {sum(task.unfinished for task in tasks)}")
        notes = tuple(tracking_notes(linker, tasks))
        for note in notes:
            progress.say(f"  {note}")
        noted = build.model_copy(update={"tracking": notes, "partial": is_partial(linker, tasks)})
        found.append(Mined(repo, source, noted, marked_if_cut_short(linker, tasks)))
    _require_changes(found, resolved, window)
    return found


def _require_changes(found: Sequence[Mined], asked: dict[str, set[str]], window: Window) -> None:
    landed = {commit for mined in found for task in mined.tasks for commit in task.change.commits}
    for name, ids in asked.items():
        if not ids & landed:
            raise InputError(
                f"The commit {name} did not land on the mined branch {window}.",
                "Widen the window with --cutoff or --until, or set `branch` in freshbench.toml.",
            )
    if not landed:
        newest = max(period_end(m.source.repo.text("log", "-1", "--format=%cI", m.source.tip)) for m in found)
        raise InputError(
            f"The window is empty: no change landed {window}. The newest commit is of {show(newest)}.",
            "Widen the window with --cutoff or --until, or fetch newer history.",
        )

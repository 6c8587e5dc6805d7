"""Opens the repositories of a build, and checks that the window and any named commits fit them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from freshbench.ecosystems.detection import ecosystem_asked_for
from freshbench.git.excluded_refs import refs_matching
from freshbench.git.mirror import Mirror, open_mirror, without_login
from freshbench.git.repository import Repository
from freshbench.mine import Linker, MiningRequest, refs_digest
from freshbench.model.config import Config, RepoConfig
from freshbench.model.dates import Gate, period_end, show
from freshbench.model.errors import InputError
from freshbench.model.screening import Screening
from freshbench.model.task import Task
from freshbench.pipeline.build.issues import is_partial, issue_sources, marked_if_cut_short, tracking_notes
from freshbench.pipeline.kept_evidence import add_screening, former_tips, recall_dates, recall_hits
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.settings import window_of
from freshbench.store import Build, Workspace
from freshbench.store.config_file import anchored

OnFailure = Callable[[str, Exception], None]
"""Gets the name or source of a repository that cannot be opened, and the error."""


class OpenRepo:
    """A repository whose mirror is up to date, with all that the stages need to know of it."""

    linker: Linker
    """Its issues, once they are read."""
    changes: list[Task]
    """Its changes and series, once they are mined."""
    is_for_members = False

    def __init__(
        self, workspace: Workspace, config: Config, repo: RepoConfig, source: Mirror, record: Build, progress: Progress
    ) -> None:
        self.name = record.repo
        self.recipe = repo.recipe
        self.source = source
        self.git = source.repo
        self.record = record
        self.refs = refs_digest(source.repo)
        self.excluded_refs = _excluded_refs(self.name, source, repo.exclude_refs, progress)
        self.former_tips = former_tips(workspace, self.name, source)
        self.decisions = workspace.decisions(record)
        self.issue_sources = issue_sources(workspace, config, repo, source, self.name, progress)

    def git_of(self) -> Repository:
        return self.git

    def for_members(self) -> Self:
        """A copy whose `changes` are mined as the members of series."""
        other = copy(self)
        other.is_for_members = True
        return other

    def mining_request(self, config: Config, only: Sequence[str]) -> MiningRequest:
        return MiningRequest(
            name=self.name,
            tip=self.source.tip,
            window=self.record.window,
            sizes=config.sizes_for("series" if self.is_for_members else "change"),
            ecosystem=ecosystem_asked_for(self.recipe),
            test_paths=self.recipe.test_paths,
            runner_files=self.recipe.runner_files,
            only=() if self.is_for_members else tuple(only),
            gate=gate_of(config),
            former_tips=tuple(self.former_tips),
            forge=self.linker.forge_facts(self.git, self.source.tip),
            as_members=self.is_for_members,
        )

    def add_evidence(self, workspace: Workspace, screenings: Mapping[str, Screening]) -> None:
        """Add the screenings, the evidence that earlier commands kept, and what is lacking of the issues."""
        tasks = [add_screening(workspace, task, screenings.get(task.id)) for task in self.changes]
        tasks = recall_hits(workspace, recall_dates(workspace, self.name, self.source, tasks, self.former_tips))
        notes = tuple(tracking_notes(self.linker, tasks))
        self.record = self.record.model_copy(update={"tracking": notes, "partial": is_partial(self.linker, tasks)})
        self.changes = marked_if_cut_short(self.linker, tasks)

    def summary(self) -> str:
        counts = f"changes: {len(self.changes)}, candidates: {sum(task.unfinished for task in self.changes)}"
        return "\n  ".join([f"{self.name}: {counts}", *self.record.tracking])


def _excluded_refs(name: str, source: Mirror, patterns: Sequence[str], progress: Progress) -> list[str]:
    """A pattern without a match is no error, because branches get deleted and screening more does no harm."""
    excluded = set()
    for pattern in patterns:
        refs = refs_matching(source.repo, source.tip, pattern)
        if not refs:
            progress.say(
                f"{name}: {pattern!r} in `exclude_refs` excludes nothing. It matches no branch or tag outside "
                "the mined branch, which is always screened."
            )
        excluded.update(refs)
    return sorted(excluded)


def gate_of(config: Config) -> Gate:
    return Gate(on=config.gate_on, margin_days=config.margin_days)


def open_repositories(
    workspace: Workspace, config: Config, progress: Progress, on_failure: OnFailure | None = None
) -> list[OpenRepo]:
    """Without `on_failure`, the first error is raised."""
    earlier = workspace.builds()
    roots = {record.repo: record.root for record in earlier}
    # A repository without an address is named after its folder, and keeps that name when the folder is renamed.
    names = {record.config.source: record.repo for record in earlier if record.config and not record.origin}
    opened: dict[str, OpenRepo] = {}

    def open_one(repo: RepoConfig, absolute: RepoConfig) -> None:
        progress.doing("Fetching a repository")
        source = open_mirror(repo.source, workspace.repos, repo.branch)
        record = Build(
            repo=repo.name or names.get(absolute.source, source.name),
            mirror=source.repo.git_dir.name,
            root=source.repo.text("rev-list", "--first-parent", "--max-parents=0", source.tip),
            tip=source.tip,
            window=window_of(config),
            decisions=workspace.decisions_path(config),
            config=absolute.model_copy(update={"source": without_login(absolute.source)}),
            origin=source.origin and "https://{}/{}".format(*source.origin),
        )
        if record.repo in opened or roots.get(record.repo, record.root) != record.root:
            raise InputError(
                f"Two repositories of this workspace are called {record.repo}.",
                "List each once, and give one of them a `name` in freshbench.toml.",
            )
        opened[record.repo] = OpenRepo(workspace, config, repo, source, record, progress)

    for repo, absolute in zip(config.repos, anchored(config, Path.cwd()).repos, strict=True):
        try:
            open_one(repo, absolute)
        except Exception as error:
            if on_failure is None:
                raise
            on_failure(repo.name or repo.source, error)
    return list(opened.values())


def resolve_commits(repos: Sequence[OpenRepo], names: Sequence[str]) -> dict[str, set[str]]:
    """The full hashes that each name has in any of the repositories."""
    resolved = {}
    for name in names:
        resolved[name] = set(filter(None, (repo.git.commit(name) for repo in repos)))
        if not resolved[name]:
            raise InputError(f"There is no commit {name!r}.", "Give --commit a hash, in full if it is ambiguous.")
    return resolved


def require_changes(repos: Sequence[OpenRepo], changes: Sequence[Task], commits: Mapping[str, set[str]]) -> None:
    window = repos[0].record.window
    landed = {commit for task in changes for commit in task.change.commits}
    for name, hashes in commits.items():
        if not hashes & landed:
            raise InputError(
                f"The commit {name} did not land on the mined branch {window}.",
                "Widen the window with --cutoff or --until, or set `branch` in freshbench.toml.",
            )
    if not landed:
        newest = max(period_end(repo.git.text("log", "-1", "--format=%cI", repo.record.tip)) for repo in repos)
        raise InputError(
            f"The window is empty: no change landed {window}. The newest commit is of {show(newest)}.",
            "Widen the window with --cutoff or --until, or fetch newer history.",
        )

"""Opens the repositories of a build, and checks that the window and any named commits fit them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from freshbench.ecosystems import ecosystem_of
from freshbench.git import Repository
from freshbench.git.mirror import Mirror, open_mirror, without_login
from freshbench.mine import Linker, MiningRequest, refs_digest
from freshbench.model.config import Config, RepoConfig
from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.freshness import Gate
from freshbench.model.task import Task
from freshbench.pipeline.build.issues import issue_sources
from freshbench.pipeline.kept_evidence import former_tips
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.settings import window_of
from freshbench.store import Build, Workspace
from freshbench.store.config_file import anchored


class OpenRepo:
    """A repository whose mirror is up to date, with all that the stages need to know of it."""

    def __init__(
        self, workspace: Workspace, config: Config, repo: RepoConfig, source: Mirror, record: Build, progress: Progress
    ) -> None:
        self.name = record.repo
        self.recipe = repo.recipe
        self.source = source
        self.git = source.repo
        self.record = record
        self.refs = refs_digest(source.repo)
        self.former_tips = former_tips(workspace, self.name, source)
        self.decisions = workspace.decisions(record)
        self.issue_sources = issue_sources(workspace, config, repo, source, self.name, progress)

    def git_of(self) -> Repository:
        return self.git

    def mining_request(self, config: Config, only: Sequence[str], linker: Linker) -> MiningRequest:
        return MiningRequest(
            name=self.name,
            tip=self.source.tip,
            window=self.record.window,
            sizes=config.sizes,
            ecosystem=ecosystem_of(self.recipe).name,
            test_paths=self.recipe.test_paths,
            runner_files=self.recipe.runner_files,
            only=tuple(only),
            gate=gate_of(config),
            former_tips=tuple(self.former_tips),
            forge=linker.forge_facts(self.git, self.source.tip),
        )


class MinedRepo:
    def __init__(self, repo: OpenRepo, record: Build, tasks: list[Task]) -> None:
        """`record` also says what the sources of issues gave."""
        self.repo = repo
        self.record = record
        self.tasks = tasks

    def summary(self) -> str:
        counts = f"changes: {len(self.tasks)}, candidates: {sum(task.unfinished for task in self.tasks)}"
        return "\n  ".join([f"{self.repo.name}: {counts}", *self.record.tracking])


def gate_of(config: Config) -> Gate:
    return Gate(on=config.gate_on, margin_days=config.margin_days)


def open_repositories(workspace: Workspace, config: Config, progress: Progress) -> list[OpenRepo]:
    earlier = workspace.builds()
    roots = {record.repo: record.root for record in earlier}
    # A repository without an address is named after its folder, and keeps that name when the folder is renamed.
    names = {record.config.source: record.repo for record in earlier if record.config and not record.origin}
    opened: dict[str, OpenRepo] = {}
    for repo, absolute in zip(config.repos, anchored(config, Path.cwd()).repos, strict=True):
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
    return list(opened.values())


def resolve_commits(repos: Sequence[OpenRepo], names: Sequence[str]) -> dict[str, set[str]]:
    """The full hashes that each name has in any of the repositories."""
    resolved = {}
    for name in names:
        resolved[name] = set(filter(None, (repo.git.commit(name) for repo in repos)))
        if not resolved[name]:
            raise InputError(f"There is no commit {name!r}.", "Give --commit a hash, in full if it is ambiguous.")
    return resolved


def require_changes(repos: Sequence[MinedRepo], commits: Mapping[str, set[str]]) -> None:
    window = repos[0].record.window
    landed = {commit for mined in repos for task in mined.tasks for commit in task.change.commits}
    for name, hashes in commits.items():
        if not hashes & landed:
            raise InputError(
                f"The commit {name} did not land on the mined branch {window}.",
                "Widen the window with --cutoff or --until, or set `branch` in freshbench.toml.",
            )
    if not landed:
        newest = max(period_end(mined.repo.git.text("log", "-1", "--format=%cI", mined.record.tip)) for mined in repos)
        raise InputError(
            f"The window is empty: no change landed {window}. The newest commit is of {show(newest)}.",
            "Widen the window with --cutoff or --until, or fetch newer history.",
        )

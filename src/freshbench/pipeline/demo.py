"""The demo: writes out the example repository of tasks/example, builds and publishes it, and grades two patches."""

import shutil
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from freshbench.git.repository import Repository
from freshbench.host.shipped_files import shipped
from freshbench.model.errors import InputError
from freshbench.pipeline.build.build_run import BuildResult
from freshbench.pipeline.build.start import build_and_publish
from freshbench.pipeline.evaluate.grade import grade_all, own_predictions
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.publish import publish
from freshbench.pipeline.sandboxes import default_jobs, runtime_of
from freshbench.store import Workspace, load_config


class DemoResult(NamedTuple):
    workspace: Workspace
    build: BuildResult
    resolved: dict[str, int]
    """How many tasks the reference and the empty patch resolve. Empty if the build gave no release."""


def run_demo(folder: Path, runtime: str, jobs: int | None, progress: Progress) -> DemoResult:
    workspace = Workspace.create(folder)
    with workspace.writing():
        config = load_config(write_example(workspace.root / "example")).model_copy(update={"runtime": runtime})
    if any(build.repo != config.repos[0].name for build in workspace.builds()):
        raise InputError(f"{folder} holds another benchmark.", "Give the demo a --workspace of its own.")
    build = build_and_publish(config, folder, jobs=jobs, progress=progress)
    if build.obstacle or not build.funnel.accepted:
        return DemoResult(workspace, build, {})

    # A second run on another runtime gives other evidence, and a release never changes.
    earlier = len(list(workspace.releases.glob("demo.*")))
    try:
        release = publish(f"demo.{max(earlier, 1)}", folder)
    except InputError:
        release = publish(f"demo.{earlier + 1}", folder)
    resolved = {}
    for name in ("reference", "empty"):
        predictions = own_predictions(workspace, reference=name == "reference")
        grades = grade_all(workspace, predictions, runtime_of(workspace, runtime), jobs or default_jobs(), progress)
        resolved[name] = sum(grade.status == "resolved" for grade in grades)
    return DemoResult(workspace, build.model_copy(update={"release": release}), resolved)


def write_example(folder: Path) -> Path:
    """Put the repository and its freshbench.toml in `folder`. Every run gives the same commits."""
    work = folder / "spans"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    repo = Repository(work / ".git")
    env = {"GIT_WORK_TREE": str(work.absolute())}
    repo.run("init", "--quiet", "--template=", "--initial-branch=main", env=env)
    for step in tomllib.loads(shipped("tasks/example/history.toml").read_text(encoding="utf-8"))["commit"]:
        _commit(repo, work, step, {**env, **_identity(step)})
    return Path(shutil.copyfile(shipped("tasks/example/freshbench.toml"), folder / "freshbench.toml"))


def _identity(step: dict[str, Any]) -> dict[str, str]:
    people = {"AUTHOR": step.get("author", "maintainer"), "COMMITTER": step.get("committer", "maintainer")}
    dates = {"AUTHOR": step.get("authored", step["date"]), "COMMITTER": step["date"]}
    return {
        f"GIT_{role}_{key}": value
        for role, name in people.items()
        for key, value in (
            ("NAME", name),
            ("EMAIL", f"{name}@example.org"),
            ("DATE", dates[role].isoformat()),
        )
    }


def _commit(repo: Repository, work: Path, step: dict[str, Any], env: dict[str, str]) -> None:
    branch = step.get("branch", "main")
    if repo.commit("HEAD"):
        repo.run("checkout", "--quiet", *([branch] if repo.commit(branch) else ["-b", branch]), env=env)
    for path, text in step.get("append", {}).items():
        (work / path).parent.mkdir(parents=True, exist_ok=True)
        with (work / path).open("a", encoding="utf-8") as file:
            file.write(text)
    for path, old, new in step.get("replace", []):
        before, found, after = (work / path).read_text(encoding="utf-8").partition(old)
        assert found, f"{path} does not hold {old!r}"
        (work / path).write_text(before + new + after, encoding="utf-8")
    for path in step.get("remove", []):
        (work / path).unlink()
    if "merge" in step:
        repo.run("merge", "--quiet", "--no-ff", "-m", step["message"], step["merge"], env=env)
    else:
        repo.run("add", "--all", env=env)
        repo.run("commit", "--quiet", "-m", step["message"], env=env)
    if "tag" in step:
        repo.run("tag", step["tag"], env=env)

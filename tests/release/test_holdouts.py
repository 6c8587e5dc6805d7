"""Holdouts over real git histories. No public task may leak a private one."""

import hashlib
import json
import random
import shutil

import pytest

from freshbench.git.mirror import open_mirror
from freshbench.model.dates import Window
from freshbench.model.difficulty import Difficulty, DifficultyEstimates
from freshbench.model.errors import InputError
from freshbench.model.snapshot import TESTBED
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.retire_reveal import reveal
from freshbench.pipeline.release.snapshots import SnapshotSources
from freshbench.pipeline.release.verify import verify
from freshbench.release import publisher
from freshbench.release.holdout import HoldoutPlanner
from freshbench.release.integrity import open_release
from freshbench.release.publisher import PublishOptions, publish
from freshbench.sandbox import Layers
from freshbench.store import Build
from support.in_process import freshbench
from support.records import CUTOFF, dated, store, with_part
from support.repos import Repo


class Project:
    """A repository of a workspace, whose every change is an accepted task."""

    def __init__(self, workspace, folder):
        self.workspace, self.repo, self.name, self.tasks = workspace, Repo(folder), f"acme/{folder.name}", {}
        self.start = self.repo.commit("Start", {"README": folder.name})

    def add(self, name, day):
        word = hashlib.sha256(name.encode()).hexdigest()
        source, test = f"{name}.py", f"tests/test_{name}.py"
        files = {source: f"def {name}():\n    return '{word}'\n", test: f"def test_it():\n    assert '{word[::-1]}'\n"}
        base = self.repo.git("rev-parse", "HEAD")
        fix = self.repo.commit(name, files, date=f"2026-{day}T00:00:00Z")
        patches = [self.repo.git("diff", base, fix, "--", path) + "\n" for path in files]
        self.tasks[name] = dated(
            name,
            f"2026-{day}",
            repo=self.name,
            base_commit=base,
            fix_commit=fix,
            fix_patch=patches[0],
            test_patch=patches[1],
            source_files=(source,),
            test_files=(test,),
        )
        return fix

    def add_months(self, names, first=1):
        for month, name in enumerate(names, first):
            self.add(name, f"{month:02}-10")

    def built(self):
        source = open_mirror(str(self.repo.path), self.workspace.repos)
        window, mirror = Window(start=CUTOFF), source.repo.git_dir.name
        self.workspace.save_build(Build(repo=self.name, mirror=mirror, root=self.start, tip=source.tip, window=window))
        return list(self.tasks.values())

    def release(self, version, share, secret="secret", more=()):
        """The names of the public tasks and of the private ones."""
        options = PublishOptions({"holdout_share": share}, secret=secret)
        self.last = publish([*self.built(), *more], version, self.workspace.releases, options)
        private = self.workspace.holdouts / version
        public = "".join(open_release(self.last.path).by_id)
        return public, "".join(open_release(private).by_id) if private.exists() else ""

    def release_unchecked(self, version, private, monkeypatch):
        """With a holdout that was drawn at random, as an earlier freshbench did."""
        # Tasks that are made to wait would hide the fault that such a release has.
        with monkeypatch.context() as patch:
            patch.setattr(publisher, "pick_holdout", lambda *_: [self.tasks[name] for name in private])
            patch.setattr(HoldoutPlanner, "waiting", lambda *_: [])
            return self.release(version, 0.5)


@pytest.fixture
def project(workspace, tmp_path):
    return Project(workspace, tmp_path / "lib")


def verified(name, root, **options):
    return verify(str(name), root, progress=Progress(), **options)


def about_holdouts(result):
    return [gap.location for gap in result.not_checked if "holdout" in gap.location]


def test_no_public_snapshot_holds_a_private_fix(project):
    project.add_months("abcdefgh")
    assert project.release("v1", 0.25) == ("abcdef", "gh")
    result = verified("v1", project.workspace.root)
    assert (result.ok, about_holdouts(result), result.revealed) == (True, [], 0)


@pytest.mark.parametrize("seed", range(3))
def test_ancestry_decides_where_dates_and_branches_disagree(project, seed):
    chance, git = random.Random(seed), project.repo.git
    git("branch", "stable")
    for name in "abcdefgh":
        branch, other = chance.sample(["main", "stable"], 2)
        git("checkout", "-q", branch)
        if chance.random() < 0.3:
            project.repo.merge(other, "Merge")
        project.add(name, f"{chance.randint(1, 9):02}-10")
    public, private = project.release("v1", 0.4, secret=str(seed))
    assert (len(public), len(private)) == (5, 3)
    for name in public:
        files = git("ls-tree", "--name-only", project.tasks[name].change.fix_commit).split()
        assert not {f"{hidden}.py" for hidden in private} & set(files)


def test_a_cherry_pick_shows_a_fix_under_another_commit(project):
    project.add_months("ab")
    project.repo.git("branch", "stable")
    fix = project.add("c", "03-10")
    assert project.release("v1", 0.3) == ("ab", "c")
    project.repo.git("checkout", "-q", "stable")
    project.add("d", "04-10")
    project.repo.git("cherry-pick", fix)
    project.repo.commit("Take it back", {"c.py": None, "tests/test_c.py": None})
    project.add("e", "05-10")
    assert project.release("v2", 0) == ("abd", "")


def test_each_repository_gives_its_share(project, tmp_path):
    other = Project(project.workspace, tmp_path / "other")
    project.add_months("abcdef")
    other.add_months("xyz")
    assert project.release("v1", 1 / 3, more=other.built()) == ("abcdxy", "efz")


def test_a_task_that_an_earlier_release_shows_is_never_drawn(project):
    project.add_months("abc")
    accepted_later = [project.tasks.pop(name) for name in "ab"]
    project.release("v1", 0)
    assert project.release("v2", 0.5, more=accepted_later) == ("abc", "")


def test_later_tasks_wait_for_a_holdout_and_one_reveal_frees_them(project, tmp_path):
    project.add_months("abcd")
    assert project.release("q1", 0.25) == ("abc", "d")
    project.add_months("ef", first=5)
    assert project.release("q2", 0.25) == ("abc", "")
    assert [(task.id, task.holdouts) for task in project.last.waiting] == [("e", ("q1",)), ("f", ("q1",))]
    manifest = json.loads((project.last.path / "manifest.json").read_text())
    assert (manifest["waiting"], manifest["left_out"]) == (2, {})
    assert verified("q2", project.workspace.root).ok
    stranger = verified(shutil.copytree(project.last.path, tmp_path / "copy"), tmp_path / "none")
    assert about_holdouts(stranger) == ["the holdout of q1"]

    reveal(project.workspace, "q1", tmp_path / "shown")
    project.add_months("gh", first=7)
    assert project.release("q3", 0.25) == ("abcdefg", "h")
    assert verified("q3", project.workspace.root).ok


def test_a_task_beyond_the_window_does_not_take_the_place_of_a_private_one(project):
    project.add_months("ab", first=5)
    project.add("c", "01-10")
    options = PublishOptions({"holdout_share": 0.5, "frontier_cap": 2, "anchor_size": 0})
    release = publish(project.built(), "v1", project.workspace.releases, options)
    assert (list(open_release(release.path).by_id), release.left_out) == (["a"], {})


def test_results_neither_choose_nor_disclose_a_private_task(project):
    def estimate(tasks):
        rated = {task.id: Difficulty.of(0, 1).model_copy(update={"separates_top": task.id == "a"}) for task in tasks}
        return DifficultyEstimates(tasks=rated)

    project.add_months("abcd")
    options = PublishOptions({"holdout_share": 0.5, "frontier_cap": 2, "anchor_size": 0}, estimate=estimate)
    first = publish(project.built(), "v1", project.workspace.releases, options)
    public, private = open_release(first.path), open_release(project.workspace.holdouts / "v1")
    assert (list(public.by_id), list(public.manifest.difficulty.tasks)) == (["a", "c"], ["a", "b", "c"])
    assert list(private.by_id) == list(private.manifest.difficulty.tasks) == ["d"]
    assert publish(project.built(), "v1", project.workspace.releases).digest == first.digest


def test_a_holdout_that_is_already_shown_fails_verify_and_stops_the_next_release(project, tmp_path, monkeypatch):
    project.add("a", "01-10")
    project.repo.commit("No task")
    project.add("b", "02-10")
    assert project.release_unchecked("v1", "a", monkeypatch) == ("b", "a")
    (finding,) = verified("v1", project.workspace.root).findings
    assert (finding.location, finding.evidence[-7:]) == ("a in the holdout of v1", " v1: b.")
    with pytest.raises(InputError, match="holdout of v1 is not private"):
        project.release("v2", 0)

    reveal(project.workspace, "v1", tmp_path / "shown")
    shown = str(tmp_path / "shown")
    assert project.release("v2", 0) == ("ab", "")
    copy, nowhere = shutil.copytree(project.workspace.releases / "v1", tmp_path / "copy"), tmp_path / "none"
    assert about_holdouts(verified(copy, nowhere)) == ["the holdout"]
    assert about_holdouts(verified(copy, nowhere, revealed=shown)) == ["the holdout of v1 against 1 snapshots of v1"]
    assert verified(
        copy, nowhere, revealed=shown, sources=SnapshotSources(repos=[str(project.repo.path)])
    ).findings == (finding,)
    assert not nowhere.exists()


@pytest.mark.parametrize("history", ["full", "none"])
def test_verify_finds_a_private_fix_in_the_snapshot_itself(project, tmp_path, monkeypatch, history):
    project.add("a", "01-10")
    base = project.repo.commit("No task")
    project.add("b", "02-10")
    head = base if history == "full" else project.repo.git("commit-tree", "-m", "Initial commit", f"{base}^{{tree}}")
    project.repo.repository.run("pack-objects", "--revs", str(tmp_path / "pack"), stdin=f"{head}\n".encode())

    def fill(archive):
        archive.add(f"{TESTBED}/.git/refs/heads/main", f"{head}\n".encode())
        for file in tmp_path.glob("pack-*"):
            archive.add_tree(file, f"{TESTBED}/.git/objects/pack/{file.name}")

    layer = Layers(project.workspace.layers).write("task", [TESTBED], fill, writable=True)
    project.tasks["b"] = with_part(project.tasks["b"], "snapshot", stack=project.tasks["b"].snapshot.stack.plus(layer))
    project.release_unchecked("v1", "a", monkeypatch)
    shutil.rmtree(project.repo.path)
    assert [finding.location for finding in verified("v1", project.workspace.root).findings] == [
        "a in the holdout of v1"
    ]


def test_a_holdout_is_not_revealed_before_an_earlier_one_that_it_shows(project, tmp_path, monkeypatch):
    project.add_months("ab")
    project.release_unchecked("v1", "b", monkeypatch)
    project.add("c", "03-10")
    project.release_unchecked("v2", "c", monkeypatch)
    with pytest.raises(InputError, match="reveal v1"):
        reveal(project.workspace, "v2", tmp_path / "shown")
    assert not (tmp_path / "shown").exists()


def test_a_version_that_is_used_again_neither_replaces_nor_reveals_a_holdout(project, tmp_path):
    project.add_months("abc")
    project.release("v1", 0.3)
    reveal(project.workspace, "v1", tmp_path / "shown")
    shutil.rmtree(project.last.path)
    project.add("d", "04-10")
    assert len(project.release("v1", 0.25)[1]) == 1
    assert len(project.release("v2", 0)[0]) == 3
    shutil.rmtree(project.workspace.releases / "v1")
    with pytest.raises(InputError, match="holdout would be replaced"):
        project.release("v1", 0.25)


def test_publish_says_what_waits_and_why(project):
    project.add_months("ab")
    project.release("v1", 0.5)
    project.add("c", "03-10")
    store(project.workspace, *project.built())
    said = freshbench("publish", "v2", "--workspace", project.workspace.root).stdout
    assert all(text in said for text in ("holdout of v1: 1 of acme/lib", "freshbench reveal v1", "has no holdout"))

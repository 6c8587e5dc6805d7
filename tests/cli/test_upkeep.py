"""What users do to a project over time: they pipe, interrupt, move, copy, damage and clean it."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from freshbench.git.repository import Repository
from freshbench.model.config import Config
from freshbench.model.errors import InputError
from freshbench.model.snapshot import Stack
from freshbench.pipeline.clean import clean
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.pipeline.settings import stored_settings
from freshbench.sandbox import Layers
from freshbench.sandbox.oci import LABEL
from freshbench.store import Workspace, load_config
from freshbench.store.config_file import anchored
from support.commands import COMMAND
from support.in_process import as_json, freshbench
from support.mining import mined_repos
from support.quarters import add, start
from support.records import BASE_DIGEST, dated, store


def mined_ids(workspace, config):
    """Does all that a build does to the workspace, short of sealing."""
    (mined,) = mined_repos(workspace, config)
    workspace.save_settings(anchored(config, Path.cwd()))
    workspace.save_build(mined.record)
    return [(task.repo, task.id) for task in mined.changes]


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    add(start(folder / "lib"), "first", "01-15")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["list", "--json"], 0), (["show", "absent"], 2)])
def test_a_closed_pipe_leaves_the_exit_status_alone(workspace, arguments, status):
    workspace.save(dated("a", statement="Long. " * 9000))
    reader, writer = os.pipe()
    os.close(reader)
    env = {**os.environ, "FRESHBENCH_WORKSPACE": str(workspace.root)}
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=writer, env=env, check=False)
    os.close(writer)
    assert done.returncode == status


def with_fault(workspace, fault):
    """Publishes with the real command line, which meets `fault` on its way."""
    store(workspace, dated("a"))
    program = f"""
import contextlib, signal, time
from freshbench import cli
from freshbench.release import publisher
publish = publisher.publish
def faulty(*arguments, **options):
    {fault}
    return publish(*arguments, **options)
publisher.publish = faulty
cli.main()
"""
    command = [sys.executable, "-c", program, "publish", "v1", "--workspace", workspace.root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_broken_pipe_to_another_program_is_no_finding(workspace):
    done = with_fault(workspace, "raise BrokenPipeError(32, 'Broken pipe')")
    assert done.returncode == 3
    assert "Broken pipe" in done.stderr


@pytest.mark.parametrize("answer", ["time.sleep(0.2)", "time.sleep(0.2); raise RuntimeError('Query interrupted')"])
def test_an_interrupt_that_a_library_swallows_still_stops_the_release(workspace, answer):
    fault = f"with contextlib.suppress(KeyboardInterrupt): signal.raise_signal(signal.SIGINT)\n    {answer}"
    done = with_fault(workspace, fault)
    assert (done.returncode, (workspace.releases / "v1").exists()) == (130, False)
    assert "Traceback" not in done.stderr


def test_the_commands_that_tests_start_get_interrupts_in_a_background_job(tmp_path):
    (tmp_path / "test_inner.py").write_text(
        "import subprocess\ndef test_it():\n    assert subprocess.run(['sh', '-c', 'kill -INT $$']).returncode == -2\n"
    )
    inner = [sys.executable, "-m", "pytest", "-p", "conftest", "-p", "no:cacheprovider", "test_inner.py"]
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    env = {**os.environ, "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        ["sh", "-c", '"$@" & wait $!', "sh", *inner], cwd=tmp_path, env=env, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stdout


def test_init_writes_no_salt_and_keeps_one_that_was_there(project):
    workspace, file = Workspace.create(project / ".freshbench"), project / "freshbench.toml"
    freshbench("init", "lib", "--cutoff=2025")
    assert (workspace.id_salt in file.read_text(), load_config(file).id_salt) == (False, None)
    file.write_text(f'id_salt = "from before"\n{file.read_text()}')
    label = workspace.label
    freshbench("init", "lib", "--cutoff=2025", "--force")
    assert "from before" not in file.read_text()
    assert (workspace.id_salt, workspace.label) == ("from before", label)


def test_a_salt_that_is_copied_into_a_new_workspace_is_kept_from_git(workspace, repo):
    (repo.path / "bench").mkdir()
    shutil.copy(workspace.root / "workspace.json", repo.path / "bench")
    assert Workspace.create(repo.path / "bench").id_salt == workspace.id_salt
    assert repo.git("status", "--porcelain") == ""


def test_ids_stay_when_the_salt_is_taken_out_of_the_file(project):
    workspace, config = Workspace.create(project / ".freshbench"), Config(cutoff="2025", repos=[{"source": "lib"}])
    own = mined_ids(workspace, config)
    salted = mined_ids(workspace, config.model_copy(update={"id_salt": "given"}))
    assert own != salted == mined_ids(workspace, config) == mined_ids(workspace, config)


@pytest.mark.parametrize("damage", [lambda text: text[:-1], lambda _: '{"format": 1, "id_salt": ""}', None])
def test_a_damaged_or_missing_salt_is_neither_destroyed_nor_drawn_again(workspace, damage):
    workspace.save(dated("a"))
    salt, file = workspace.id_salt, workspace.root / "workspace.json"
    if damage:
        file.write_text(damage(file.read_text()))
    else:
        file.unlink()
    for opening in (Workspace.open, Workspace.create):
        with pytest.raises(InputError, match="secret salt") as refusal:
            opening(workspace.root)
        assert "remove" not in str(refusal.value)
        assert salt not in str(refusal.value)
    assert file.exists() == bool(damage)
    file.write_text('{"format": 1, "id_salt": "THE SALT"}'.replace("THE SALT", salt))
    assert Workspace.open(workspace.root).id_salt == salt


@pytest.mark.parametrize("knows_its_place", [True, False])
@pytest.mark.parametrize("has_file", [True, False])
def test_a_project_can_be_moved_again_and_again(project, tmp_path, monkeypatch, has_file, knows_its_place):
    (project / "shards").mkdir()
    (project / "shards/a.jsonl.gz").write_bytes(gzip.compress(b'{"text": "Words."}'))
    (project / "issues.json").write_text('[{"number": 1, "created": "2026-01-02"}]')
    text = 'cutoff = "2025"\ncorpora = ["shards/*.gz"]\n[[repos]]\nsource = "lib"\nissues = ["issues.json"]'
    (project / "bench.toml").write_text(text)
    flags = Config(cutoff="2025", corpora=["shards/*.gz"], repos=[{"source": "lib", "issues": ["issues.json"]}])
    before = mined_ids(Workspace.create(project / ".freshbench"), load_config("bench.toml") if has_file else flags)
    if not knows_its_place:
        for path in (project / ".freshbench/settings.json", *project.glob(".freshbench/builds/*")):
            stored = json.loads(path.read_text())
            path.write_text(json.dumps({key: value for key, value in stored.items() if key != "workspace"}))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "deeper").mkdir()
    for name in ("renamed", "deeper/again"):
        project = project.rename(tmp_path / name)
        workspace = Workspace.open(project / ".freshbench")
        (build,) = workspace.builds()
        assert Repository(workspace.mirror(build)).commit(build.tip) == build.tip
    settings = stored_settings(workspace, None)
    assert (settings.corpora, settings.folder) == ((f"{project}/shards/*.gz",), project if has_file else None)
    assert mined_ids(workspace, settings) == before


def test_a_workspace_that_moves_alone_keeps_its_paths_and_a_copied_project_uses_its_own(project, tmp_path):
    mined_ids(Workspace.create(project / ".freshbench"), Config(cutoff="2025", repos=[{"source": "lib"}]))
    copy = shutil.copytree(project, tmp_path / "copy")
    alone = (project / ".freshbench").rename(tmp_path / "alone")
    assert Workspace.open(alone).settings().repos[0].source == str(project / "lib")
    assert Workspace.open(copy / ".freshbench").settings().repos[0].source == str(copy / "lib")


def test_a_copy_has_its_own_label_and_a_renamed_workspace_keeps_its(workspace, tmp_path):
    label = workspace.label
    assert Workspace.open(shutil.copytree(workspace.root, tmp_path / "copy")).label != label
    assert Workspace.open(workspace.root.rename(tmp_path / "renamed")).label == label


@pytest.mark.builds
def test_clean_in_a_copy_leaves_the_original_s_images_and_containers(docker, workspace, tmp_path):
    base = docker.system.stack.base
    if not base.is_image:
        Layers(workspace.layers).borrow(Layers(docker.workspace.layers), base.digest)
    runtime, ours = runtime_of(workspace, "docker"), {"label": f"{LABEL}={workspace.label}"}
    image = runtime.image(Stack(base=base))
    workspace.save(dated("a").updated(image=image))
    copy = Workspace.open(shutil.copytree(workspace.root, tmp_path / "copy", copy_function=os.link))
    with runtime.owned.container(image, ["true"], {}):
        done = clean(copy, all_images=True)
        assert (len(runtime.api.containers(all=True, filters=ours)), len(runtime.api.images(filters=ours))) == (1, 1)
    assert done.inherited_images == 1
    assert clean(copy, all_images=False, inherited=True).inherited_images == 0
    assert runtime.api.images(filters=ours) == []


def test_clean_shows_disk_use_and_frees_what_no_workspace_uses_in_the_cache(workspace, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("FRESHBENCH_CACHE", str(cache))
    unused, linked, copied = (cache / f"layers/{name}.tar" for name in ("a" * 64, "b" * 64, BASE_DIGEST))
    files = [unused, cache / "audit/index", linked, copied, cache / "notes.txt"]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(2**20))
    os.link(linked, tmp_path / "another-workspace.tar")
    workspace.save(dated("a"))

    shown = as_json("clean", "--dry-run", "--workspace", workspace.root)
    assert (shown["cache"]["bytes"] >> 20, shown["cache_freed_bytes"] >> 20) == (5, 2)
    assert "tasks" in shown["workspace"]["parts"]
    with Workspace.create(tmp_path / "busy").writing():
        assert "is using" in freshbench("clean", "--cache", cwd=tmp_path, status=2).stderr
    assert all(path.exists() for path in files)
    said = freshbench("clean", "--cache", "--workspace", workspace.root).stdout
    assert all(text in said for text in ("Freed 2 MB in the cache", "takes 3 MB: layers 2 MB"))
    assert [path.exists() for path in files] == [False, False, True, True, True]

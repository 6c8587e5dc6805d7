import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from freshbench.git.mirror import empty_mirror, locate, open_mirror
from freshbench.model.errors import InfrastructureError, InputError


@pytest.fixture
def mirrors(tmp_path):
    return tmp_path / "mirrors"


@pytest.fixture
def forge(tmp_path):
    (tmp_path / "forge").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "forge"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_clone_is_read_and_nothing_in_it_changes_or_runs(repo, mirrors, tmp_path):
    tip = repo.commit("One", {"a.py": "1"})
    repo.git("remote", "add", "origin", "git@forge.example:acme/lib.git")
    repo.git("config", "core.fsmonitor", f"touch {tmp_path / 'ran'}")

    def state():
        return {path: path.stat().st_mtime_ns for path in repo.path.rglob("*")}

    before = state()
    source = open_mirror(str(repo.path), mirrors)
    source.repo.run("hash-object", "-w", "--stdin", stdin=b"new")
    repo.repository.run("diff-tree", "--root", tip)
    assert (source.name, source.tip, source.repo.read(tip, "a.py")) == ("acme/lib", tip, b"1")
    assert state() == before
    assert not (tmp_path / "ran").exists()


def test_bare_repositories_linked_work_trees_and_branches(repo, mirrors, tmp_path, monkeypatch):
    first, second = repo.commit("One"), repo.commit("Two")
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "lib.git"))
    repo.git("worktree", "add", "-q", "-b", "old", str(tmp_path / "linked"), first)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    bare = open_mirror(str(tmp_path / "lib.git"), mirrors)
    assert (bare.name, bare.tip) == ("lib", second)
    assert open_mirror(str(tmp_path / "linked"), mirrors).tip == first
    assert open_mirror(str(repo.path), mirrors, "old").tip == first
    with pytest.raises(InputError, match="no branch called 'gone'"):
        open_mirror(str(repo.path), mirrors, "gone")


def test_a_url_is_fetched_and_fetched_again(repo, mirrors, forge, tmp_path):
    served = str(tmp_path / "forge/acme/lib.git")
    repo.git("init", "-q", "--bare", "-b", "main", served)
    url = f"http://127.0.0.1:{forge.server_port}/acme/lib.git"
    for message in ("One", "Two"):
        tip = repo.commit(message)
        repo.git("push", "-q", served, "main")
        repo.git("-C", served, "update-server-info")
        source = open_mirror(url, mirrors)
        assert (source.name, source.tip) == ("acme/lib", tip)


def test_a_wrong_name_is_the_user_s_and_a_dead_server_is_not(mirrors, forge):
    url = f"http://me:secret@127.0.0.1:{forge.server_port}/acme/none.git"
    with pytest.raises(InputError, match="Check the name") as wrong:
        open_mirror(url, mirrors)
    forge.shutdown()
    forge.server_close()
    with pytest.raises(InfrastructureError, match="Check the network") as dead:
        open_mirror(url, mirrors)
    assert "secret" not in f"{wrong.value}{dead.value}"


def test_a_short_name_means_github_and_the_switch_forbids_it(mirrors):
    assert locate("pallets/click") == "https://github.com/pallets/click.git"
    with pytest.raises(InputError, match="FRESHBENCH_NO_REMOTE is set"):
        open_mirror("pallets/click", mirrors)
    assert not mirrors.exists()


@pytest.mark.parametrize(("option", "message"), [("--depth=1", "--unshallow"), ("--filter=blob:none", "partial")])
def test_an_incomplete_clone_is_refused(repo, mirrors, tmp_path, option, message):
    repo.commit("One", {"a": "1"})
    repo.commit("Two", {"a": "2"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", option, repo.path.as_uri(), str(tmp_path / "clone"))
    with pytest.raises(InputError, match=message):
        open_mirror(str(tmp_path / "clone"), mirrors)


def test_what_is_no_repository_is_refused(repo, mirrors):
    with pytest.raises(InputError, match="no commit"):
        open_mirror(str(repo.path), mirrors)
    repo.commit("One", {"inner/a": "1"})
    for name in (
        repo.path / "inner",
        repo.path / "inner/a",
        repo.path / "none",
        "ext::sh -c true",
        "--upload-pack=x",
        "~nobody-at-all/x",
        "",
    ):
        with pytest.raises(InputError, match=r"is not a (git )?repository"):
            open_mirror(str(name), mirrors)


def test_a_git_that_defaults_to_reftable_still_mirrors_a_clone(repo, tmp_path, monkeypatch):
    tip = repo.commit("Start", {"a": "a"})
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "probe"], check=True)
    if not (tmp_path / "probe/reftable").exists():
        pytest.skip("this git has no reftable format")
    assert open_mirror(str(repo.path), tmp_path / "mirrors").tip == tip
    (mirror,) = (tmp_path / "mirrors").iterdir()
    shutil.rmtree(mirror)
    shutil.copytree(tmp_path / "probe", mirror)
    assert open_mirror(str(repo.path), tmp_path / "mirrors").tip == tip
    # A mirror of an address may have been made in that format, and git fetches into it as into any other.
    assert empty_mirror(tmp_path / "probe").text("rev-parse", "--show-ref-format") == "reftable"

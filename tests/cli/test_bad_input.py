"""Each mistake ends with exit status 2 or 3, its cause and its remedy. `freshbench` refuses a traceback."""

import os
import shutil

import pytest

from freshbench.store import load_config
from support import commands, in_process


@pytest.fixture
def run(repo, tmp_path):
    repo.commit("Start", {"lib.py": ""})
    repo.commit("Change", {"lib.py": "x = 1", "tests/test_lib.py": "import lib"}, date="2026-02-01T00:00:00Z")

    def run(*args, status=2, **options):
        runner = commands if "env" in options else in_process
        done = runner.freshbench(*args, cwd=tmp_path, status=status, **options)
        assert status == 0 or done.stdout == ""
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("args", "cause", "remedy"),
    [
        ("build . --cutoff 2025", "not a git repository", "top folder of a clone"),
        ("build --cutoff 2025", "No repository", "freshbench init"),
        ("build project", "No cutoff", "--cutoff"),
        ("build project --cutoff last-year", "Cannot read", "2025-Q4"),
        ("build project --cutoff 01/02/2026", "ambiguous", "year first"),
        ("build project --cutoff 2026-06 --json", "newest commit is of 2026-02-01", "Widen"),
        ("build project --cutoff 2025 --until 2025-06", "window is empty", "--until"),
        ("build project --cutoff 2025 --commit abcdef12", "no commit", "--commit"),
        ("build project --cutoff 2025 --commit main~1", "did not land", "Widen"),
        ("build project --cutoff 2025 --publish ../up", "../up", "2026.1"),
        ("build project --cutoff 2025 --runtime host", "'host'", "docker or local"),
        ("build project --cutoff 2025 --workspace project", "not a workspace", "new or empty"),
        ("build project --config none.toml", "Cannot read none.toml", "Check the path"),
        ("publish 1 --holdout 1", "holdout_share cannot be 1.0", "less than 1"),
        ("refresh --anchor-size -1", "anchor_size cannot be -1", "greater than or equal to 0"),
        ("status", "no workspace", "freshbench build"),
        ("grade --reference --empty", "what to grade", "one of"),
    ],
)
def test_a_wrong_call(run, args, cause, remedy):
    message = run(*args.split())
    assert cause in message
    assert remedy in message


def test_a_shallow_clone(run, repo, tmp_path):
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), str(tmp_path / "shallow"))
    assert "git fetch --unshallow" in run("build", "shallow", "--cutoff=2025")


def test_an_unknown_key(run, tmp_path):
    (tmp_path / "freshbench.toml").write_text('cutoff = "2025"\n[limits]\nmemory = 1')
    assert "Did you mean memory_mb?" in run("build", "project")


def test_no_usable_runtime(run, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    env = {"PATH": str(tmp_path / "bin"), "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    message = run("build", "project", "--cutoff=2025", env=env, status=3)
    assert all(text in message for text in ("no usable runtime", "Start Docker", "apt-get install bubblewrap"))
    assert "bubblewrap" not in run("build", "project", "--cutoff=2025", "--runtime=docker", env=env, status=3)
    assert commands.as_json("doctor", cwd=tmp_path, env=env, status=3)["runtime"] is None
    assert commands.as_json("doctor", cwd=tmp_path, env={**env, "PATH": os.environ["PATH"]})["runtime"] == "local"


def test_init_writes_a_file_whose_every_comment_is_a_valid_setting(run, repo, tmp_path):
    odd = repo.path.rename(tmp_path / 'a "b" \\c')
    run("init", odd.name, "acme/lib", "--cutoff=2025-Q4", status=0)
    path = tmp_path / "freshbench.toml"
    written = load_config(path)
    assert (written.cutoff, [repo.source for repo in written.repos]) == ("2025-Q4", [str(odd), "acme/lib"])
    assert "--force" in run("init", "acme/lib", "--cutoff=2025")

    lines = path.read_text().splitlines()
    path.write_text("\n".join(line.removeprefix("# ") if " = " in line or "[" in line else line for line in lines))
    assert load_config(path).repos[1].recipe.python == "3.12"
    run("init", "acme/lib", "--cutoff=2025", "--force", status=0)
    assert [repo.source for repo in load_config(path).repos] == ["acme/lib"]

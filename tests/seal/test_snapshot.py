"""What a solver finds in a real snapshot."""

import tarfile

import pytest

from freshbench.ecosystems.python.install import PythonInstallation
from freshbench.ecosystems.python.project import PythonProject
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.seal.checks import check_snapshot, judge_probe
from freshbench.seal.git_history import plan_history
from support.index import wheel
from support.repos import Repo
from support.sandboxes import AFTER, BEFORE

ANSWER = "the_answer_that_must_not_leak"
CODE = "".join(f"def function_number_{number}(argument):\n    return argument\n" for number in range(9))
PYPROJECT = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "lib"
dynamic = ["version"]
scripts.lib-version = "lib:main"
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "src/lib/_version.py"
"""
BASE = {"lib.py": CODE, "tests/test_lib.py": "def test_old(): pass\n"}
FIX = {"lib.py": CODE + "fixed = True\n", "tests/test_new.py": "def test_new(): pass\n"}


@pytest.fixture(scope="module")
def versioned(tmp_path_factory):
    """A project with its version in a tag, and its future behind every kind of ref."""
    repo = Repo(tmp_path_factory.mktemp("versioned") / "lib")
    files = {
        "pyproject.toml": PYPROJECT,
        "src/lib/__init__.py": CODE + "def main():\n    from ._version import version\n    print(version)\n",
        "tests/test_lib.py": "def test_old():\n    import lib\n",
        "tests/café crlf.txt": b"a\r\nb\r\n",
        "stamp.txt": "$Format:%H$",
        ".gitattributes": "* text=auto eol=lf\n*crlf.txt -text\ntests export-ignore\nstamp.txt export-subst\n",
    }
    repo.commit("Start", files, date="2025-05-01T00:00:00Z")
    repo.git("tag", "-a", "v2.3", "-m", f"Written later, about {ANSWER}")
    repo.commit("Go on", {"README": "text"}, date=BEFORE)
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("An early draft", {"draft.txt": ANSWER}, date="2025-04-01T00:00:00Z")
    repo.git("tag", "draft")
    repo.git("checkout", "-q", "main")
    fix = {"src/lib/new.py": f"{ANSWER} = 1\n", "tests/test_new.py": f"from lib.new import {ANSWER}\n"}
    repo.commit("Change it", fix, date=AFTER)
    repo.git("tag", "v3.0")
    repo.git("remote", "add", "origin", "https://forge.example/acme/lib")
    return repo


def test_git_holds_the_past_and_none_of_the_future(either, versioned):
    sealed = either.seal(versioned)
    past = {line[:40] for line in versioned.git("rev-list", "--objects", "HEAD^").splitlines()}
    assert set(sealed.sh("git cat-file --batch-all-objects --batch-check='%(objectname)'").split()) == past
    assert sealed.sh(
        "git fsck; git for-each-ref --format='%(refname)'; git remote; git reflog; git stash list"
    ).split() == [
        "refs/heads/main",
        "refs/tags/v2.3",
    ]


def test_no_layer_holds_the_fix_its_hash_or_a_path_of_the_host(local, versioned):
    sealed = local.seal(versioned)
    secrets = [ANSWER, sealed.task.change.fix_commit[:12], "forge.example", str(local.workspace.root), "uv_cache.json"]
    for layer in sealed.task.snapshot.stack.layers:
        content = local.context.layers.path(layer.digest).read_bytes()
        assert [secret for secret in secrets if secret.encode() in content] == [], layer.name


def test_the_project_is_installed_from_the_work_tree_with_the_version_of_its_tag(either, versioned):
    sealed = either.seal(versioned)
    assert sealed.sh("cd /; lib-version").startswith("2.4.dev1")
    assert sealed.sh("echo 'x = 5' >> src/lib/__init__.py; cd /; python -c 'import lib; print(lib.x)'") == "5"
    assert "1 passed" in sealed.sh("pytest")
    assert sealed.sh("git status --porcelain; python -c 'import hatchling' 2>/dev/null || echo none") == "none"


def test_the_work_tree_is_the_commit_s_bytes(local, versioned):
    assert local.seal(versioned).sh("cat stamp.txt tests/caf*; echo end") == "$Format:%H$a\r\nb\r\nend"


def test_with_no_history_there_is_one_commit_and_still_a_version(local, versioned):
    sealed = local.seal(versioned, history="none")
    lines = sealed.sh("git rev-list --all --count; git rev-parse HEAD^{tree}; lib-version").split()
    assert lines == ["1", versioned.git("rev-parse", "HEAD^^{tree}"), "2.3"]


def test_tasks_share_all_but_their_own_layer(local, repo):
    repo.commit("Old", BASE, date="2025-05-01T00:00:00Z")
    stacks = []
    for number in (1, 2):
        repo.git("checkout", "-q", "-B", f"try{number}", "main")
        stacks.append(local.change(repo, {"notes.txt": f"n = {number}"}, FIX).task.snapshot.stack.layers)
    assert [a.name for a, b in zip(*stacks, strict=True) if a == b] == ["user", "python", "packages", "history"]
    assert stacks[0][-1] != stacks[1][-1]


def test_a_full_disk_while_the_project_is_built_is_not_passed_over(local, repo):
    setup = "raise SystemExit('No space left on device')"
    with pytest.raises(InfrastructureError, match="disk is full"):
        local.change(repo, {**BASE, "setup.py": setup}, FIX)


def test_released_and_vendored_copies_of_the_project_are_left_out(local, repo):
    """pytest needs a package called packaging, and pip vendors it."""
    base = {
        "pyproject.toml": "[dependency-groups]\ntest = ['pip']",
        "packaging/__init__.py": CODE,
        "tests/test_lib.py": "",
    }
    sealed = local.change(repo, base, {"packaging/__init__.py": "x = 1", "tests/test_lib.py": "x = 1"})
    assert (
        sealed.sh(
            "find /opt -type d -iname 'packaging*' -o -name '*.whl'; ls -d /opt/venv/lib/*/*/pip/_vendor/rich"
        ).count("\n")
        == 0
    )
    assert (
        sealed.sh("cd /; python -c 'import packaging; print(packaging.__file__)'") == "/testbed/packaging/__init__.py"
    )
    assert sealed.task.snapshot.environment.removed_copies[-1].endswith("site-packages/pip/_vendor/packaging")


def test_a_recipe_sets_python_packages_tools_variables_and_a_build_step(local, repo):
    recipe = {"packages": ["six==1.16.0"], "tools": ["jq"], "env": {"WORD": "made"}}
    sealed = local.change(repo, BASE, FIX, python="3.8", build='jq -rn env.WORD > "out [1].txt"', **recipe)
    script = "python -c 'import six, sys; print(six.__version__, sys.version_info[1])'; cat out*; git status -s"
    assert sealed.sh(script).split() == ["1.16.0", "8", "made"]


def test_a_failing_build_step_or_unknown_tool_rejects_with_the_log(local, repo):
    with pytest.raises(Rejection, match="environment: The recipe's build step") as found:
        local.change(repo, BASE, FIX, build="echo no such compiler; exit 1")
    assert "no such compiler" in found.value.log
    with pytest.raises(Rejection, match="conda-forge cannot supply"):
        local.seal(repo, tools=["jq=999"])


def test_setup_py_runs_only_in_the_sandbox_and_its_computed_requirements_count(local, repo, tmp_path):
    setup = f"""
import os, setuptools
if os.path.isdir({str(tmp_path)!r}):
    open({str(tmp_path / "ran")!r}, "w")
setuptools.setup(name="lib", version="1", py_modules=["lib"], install_requires=["s" + "ix"])
"""
    sealed = local.change(repo, {**BASE, "setup.py": setup}, FIX)
    assert sealed.sh("git status -s; cd /tmp; python -c 'import six, lib; print(lib.__file__)'") == "/testbed/lib.py"
    assert not (tmp_path / "ran").exists()


def test_a_project_that_cannot_be_built_is_put_on_the_path_and_says_so(local, repo):
    base = {"setup.py": "raise SystemExit('no compiler')", "src/lib.py": CODE, "tests/test_lib.py": ""}
    sealed = local.change(repo, base, {"src/lib.py": "x = 1", "tests/test_lib.py": "x = 1"})
    assert sealed.sh("cd /; python -c 'import lib; print(lib.__file__)'") == "/testbed/src/lib.py"
    assert "no compiler" in sealed.task.snapshot.notes[0]


def test_another_package_of_the_repository_comes_from_the_work_tree(local, repo):
    """pytest would bring a release of it."""
    module = "packages/one/src/iniconfig/__init__.py"
    source = local.change(Repo(repo.path / "../plain"), BASE, FIX).sh("cat /opt/venv/lib/*/*/iniconfig/*.py")
    base = {"packages/one/pyproject.toml": "", module: source, "tests/test_lib.py": ""}
    sealed = local.change(repo, base, {module: "x = 1", "tests/test_lib.py": "x = 1"})
    where = "import importlib.util as u; print(u.find_spec('iniconfig').origin)"
    assert sealed.sh(f'cd /; python -c "{where}"') == f"/testbed/{module}"


def future_object(archive, repo):
    oid = repo.git("rev-parse", "HEAD:lib.py")
    path = f".git/objects/{oid[:2]}/{oid[2:]}"
    archive.add_tree(repo.path / path, f"/testbed/{path}")


PLANTS = {
    "history": future_object,
    "remotes": lambda a, _: a.add("/testbed/.git/config", b'[remote "origin"]\nurl = /x\n'),
    "copies": lambda a, _: a.add("/home/solver/tool/_lib.py", FIX["lib.py"].encode()),
    "copies in a wheel": lambda a, _: a.add("/home/solver/x.whl", wheel("x", "1", files={"x/v/lib.py": CODE})[1]),
    "copies by name": lambda a, _: a.add("/home/solver/Lib-9.0.dist-info/METADATA", b""),
    "work tree": lambda a, _: a.add("/testbed/lib.py", b"changed"),
    "imports": lambda a, _: (
        a.add("/opt/project/lib/a.pth", b"import sys; sys.path.insert(0, '/home/solver')\n"),
        a.add("/home/solver/lib.py", b"unrelated = True\n"),
    ),
}


@pytest.fixture(scope="module")
def checked(local, tmp_path_factory):
    """A sound snapshot, and what its checks need to know."""
    repo = Repo(tmp_path_factory.mktemp("checked") / "lib")
    task = local.change(repo, BASE, FIX).task
    project = PythonProject(repo.repository, task.change.base_commit, task.candidate.layout)
    installation = PythonInstallation(project=project, name="lib", folder=repo.path)
    return repo, task.snapshot.stack, installation, plan_history(local.context, project, full=True)


@pytest.mark.parametrize("plant", PLANTS)
def test_each_check_finds_what_is_planted(local, checked, plant):
    repo, stack, installation, history = checked
    layer = local.context.layers.write("plant", [], lambda archive: PLANTS[plant](archive, repo), writable=True)
    name = plant.partition(" in ")[0].partition(" by ")[0]
    with pytest.raises(Rejection, match=f"fails the {name} check"):
        check_snapshot(local.context, stack.plus(layer), installation, history, ["lib.py"], "f" * 40)


@pytest.mark.parametrize(("found", "name"), [({"uid": 0}, "user"), ({"interfaces": ["eth0", "lo"]}, "network")])
def test_root_or_a_network_fails_its_check_and_what_did_not_run_says_so(checked, found, name):
    _, _, installation, history = checked
    seen = {"uid": 1000, "interfaces": ["lo"], "objects": history.digest, "head": history.head, "imports": {}}
    seen |= {"remotes": [], "dirty": [], "copies": []}
    assert [check.name for check in judge_probe(seen, installation, history, "f" * 40) if check.result != "passed"] == [
        "imports",
        "content",
    ]
    with pytest.raises(Rejection, match=f"leak: The snapshot fails the {name} check"):
        judge_probe(seen | found, installation, history, "f" * 40)


def test_a_clone_that_lacks_a_large_file_still_seals(local, repo):
    repo.commit("Start", {**BASE, "huge.bin": "gone"}, date=BEFORE)
    repo.commit("Change it", FIX, date=AFTER)
    oid = repo.git("rev-parse", "HEAD:huge.bin")
    (repo.path / ".git/objects" / oid[:2] / oid[2:]).unlink()
    snapshot = local.seal(repo).task.snapshot
    with tarfile.open(local.context.layers.path(snapshot.stack.layers[-1].digest)) as layer:
        assert {"testbed/lib.py", "testbed/huge.bin"} & set(layer.getnames()) == {"testbed/lib.py"}
    assert "lacks 1 of" in snapshot.notes[0]

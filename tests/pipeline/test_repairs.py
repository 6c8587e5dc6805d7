"""A build of a project that declares too little, with no recipe but its Python."""

import pytest

from support.built_project import BuiltProject
from support.repos import Repo
from support.sandboxes import BEFORE

pytestmark = pytest.mark.builds

PYPROJECT = "[project]\nname = 'lib'\nversion = '1'\ndependencies = %s\n[tool.setuptools]\npy-modules = ['lib']\n"
BASE = {
    "pyproject.toml": PYPROJECT % [],
    "lib.py": "def double(number):\n    return number\n",
    "native/fast.c": "int answer = 1;\n",
    "tests/conftest.py": "import yaml\n",
    "tests/test_lib.py": "def test_old(mocker): pass\n",
    "tests/test_private.py": "import a_module_that_nothing_names\n",
}
DOUBLE = "import lib\ndef test_double(mocker):\n    assert lib.double(2) == 4\n"
HOST = "import lib\ndef test_host():\n    assert lib.host('é') == b'xn--9ca'\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repairs")
    repo = Repo(folder / "project")
    repo.commit("Start", BASE, date=BEFORE)
    lib = "def double(number):\n    return number * 2\n"
    changes = {
        "first": {"lib.py": lib, "tests/test_double.py": DOUBLE},
        "dependency": {
            "lib.py": f"import idna\n{lib}def host(name):\n    return idna.encode(name)\n",
            "pyproject.toml": PYPROJECT % ["idna>=3"],
            "tests/test_host.py": HOST,
        },
        "unbuilt": {"native/fast.c": "int answer = 2;\n", "tests/test_fast.py": "def test_fast(): pass\n"},
    }
    commits = {
        name: repo.commit(f"Fix the {name} case", files, date=f"2026-02-1{day}T00:00:00Z")
        for day, (name, files) in enumerate(changes.items())
    }
    with BuiltProject(folder) as project:
        by_commit = {task.change.fix_commit: task for task in project.as_built}
        yield project, {name: by_commit[commit] for name, commit in commits.items()}


def test_each_failure_is_repaired_in_turn_and_what_is_left_is_reported(built):
    task = built[1]["first"]
    assert task.validation.fail_to_pass == ("tests/test_double.py::test_double",)
    reasons = [addition.reason for addition in task.snapshot.recipe_additions]
    assert reasons == ["the module yaml is missing", "the fixture mocker is missing"]
    assert list(task.validation.unimportable_files) == ["tests/test_private.py"]
    assert "idna" not in task.snapshot.environment.lock


def test_a_dependency_that_the_fix_adds_is_installed_and_named(built):
    task = built[1]["dependency"]
    assert task.validation.fail_to_pass == ("tests/test_host.py::test_host",)
    assert "You may depend on `idna>=3`" in task.candidate.statement


def test_a_fix_to_code_that_is_not_built_is_a_fault_of_the_environment(built):
    task = built[1]["unbuilt"]
    assert (task.reason, "did not compile: native/fast.c" in task.detail) == ("environment", True)


def test_the_repairs_can_be_printed_and_a_second_build_repeats_nothing(built):
    project, _ = built
    recipe = project.run("recipe").stdout
    assert ("PyYAML" in recipe, "pytest-mock" in recipe, "idna" in recipe) == (True, True, False)
    steps = set(project.store.steps.folder.rglob("*.json"))
    project.build()
    assert set(project.store.steps.folder.rglob("*.json")) == steps

"""Repositories with several packages."""

from freshbench.seal import rebuild

VERSION = "version = '1'\ndescription = ''\n"


def package(name, *dependencies, more=""):
    system = "[build-system]\nrequires = ['flit_core']\nbuild-backend = 'flit_core.buildapi'\n"
    return f"{system}[project]\nname = '{name}'\n{VERSION}dependencies = {list(dependencies)}\n{more}"


TEST = "import app, six\ndef test_new():\n    assert app.x == 1 and open('tests/data.txt')\n"
WORKSPACE = {
    "pyproject.toml": "[tool.uv.workspace]\nmembers = ['packages/*']\n[dependency-groups]\ndev = ['iniconfig']",
    # The index has packages of these names too.
    "packages/app/pyproject.toml": package("app", "idna[fast]", more="[tool.pytest.ini_options]\naddopts = '-q'"),
    "packages/app/src/app/__init__.py": "import idna\nx = 0\n",
    "packages/app/tests/data.txt": "",
    "packages/app/tests/test_app.py": "def test_old(): pass\n",
    "packages/idna/pyproject.toml": package("idna", more="optional-dependencies.fast = ['six']"),
    "packages/idna/idna.py": "",
    "packages/idna/tests/test_app.py": "",
    "packages/unused/pyproject.toml": package("unused", "no-such-package-anywhere"),
    "packages/unused/unused.py": "",
}


def test_the_members_that_a_change_needs_are_installed_from_the_tree(local, repo):
    fix = {"packages/app/src/app/__init__.py": "import idna\nx = 1\n", "packages/app/tests/test_new.py": TEST}
    sealed = local.change(repo, WORKSPACE, fix)
    task = sealed.task
    assert task.snapshot.environment.subprojects == ("packages/app", "packages/idna")
    assert "idna==" not in task.snapshot.environment.lock
    where = "import idna, importlib.metadata as m; print(idna.__file__, m.version('idna'))"
    assert sealed.sh(f'cd /; python -c "{where}"') == "/testbed/packages/idna/idna.py 1"
    validation = sealed.validate_with()
    assert validation.fail_to_pass == ("packages/app/tests/test_new.py::test_new",)
    assert validation.pass_to_pass == ("packages/app/tests/test_app.py::test_old",)
    again = rebuild(local.context, repo.repository, task.change, task.candidate, task.snapshot, print)
    assert again.stack.layers[-1] == task.snapshot.stack.layers[-1]


def test_a_path_in_a_requirements_file_names_a_package_of_the_tree(local, repo):
    base = {
        "one/pyproject.toml": package("one"),
        "one/one.py": "",
        "one/test-requirements.txt": "-e ../two\n-e ../../elsewhere\n",
        "two/pyproject.toml": package("two"),
        "two/two.py": "",
    }
    sealed = local.change(repo, base, {"one/one.py": "x = 1", "one/tests/test_one.py": "x = 1"})
    assert sealed.task.snapshot.environment.subprojects == ("one", "two")


def test_a_path_dependency_never_comes_from_the_index_wherever_it_lies(local, repo):
    sources = "[tool.uv.sources]\nidna = {path = 'third_party/idna'}\nsix = {path = '../outside'}\n"
    base = {
        "pyproject.toml": package("lib", "idna", "six", more=sources),
        "lib.py": "",
        "third_party/idna/pyproject.toml": package("idna"),
        "third_party/idna/idna.py": "",
    }
    environment = local.change(repo, base, {"lib.py": "x = 1", "tests/test_lib.py": "x = 1"}).task.snapshot.environment
    assert environment.subprojects == (".", "third_party/idna")
    assert ("idna==" in environment.lock, "six==" in environment.lock) == (False, False)

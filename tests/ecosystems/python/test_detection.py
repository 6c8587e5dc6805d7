"""What is read from a repository's own files: requirements, pins, the Python version and the test command."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from freshbench.ecosystems.python.chosen_requirements import applicable, choose_requirements, marker_values
from freshbench.ecosystems.python.ci import read_test_setup
from freshbench.ecosystems.python.declared_requirements import (
    locked_versions,
    poetry_requirements,
    poetry_specifier,
    requirement_lists,
)
from freshbench.ecosystems.python.interpreter_version import likely_pythons
from freshbench.ecosystems.python.project import PythonProject
from freshbench.ecosystems.python.test_discovery import pytest_commands
from freshbench.model.config import Recipe
from support.sandboxes import AFTER, BEFORE, last_change

MARKERS = marker_values("3.12.1", "linux/amd64")


@pytest.fixture
def project(repo):
    def make(files, test="tests/test_lib.py", date=BEFORE):
        repo.commit("Start", {"lib.py": "", test: "", **files}, date=date)
        repo.commit("Change", {"lib.py": "x = 1", test: files.get(test, "") + "\ny = 1"}, date=AFTER)
        task = last_change(repo)
        make.candidate = task.candidate
        return PythonProject(repo.repository, task.change.base_commit, task.candidate.layout)

    return make


def wanted(project, added=()):
    recipe = Recipe(packages=added).plus(*(addition.recipe for addition in read_test_setup(project).additions))
    declared = requirement_lists(project, recipe.requirement_files)
    return choose_requirements(declared, "lib", project.test_imports(), MARKERS, recipe)


CASES = {
    "nothing at all": ({}, set()),
    "groups": (
        {
            "pyproject.toml": "[dependency-groups]\ntest = ['a', {include-group = 'more'}]\n"
            "more = ['b', {include-group = 'test'}]\ndev = ['no']\ndocs = ['no']"
        },
        {"a", "b"},
    ),
    "a group under another spelling": (
        {"pyproject.toml": "[dependency-groups]\ntest = [{include-group = 'A_b'}]\na-b = ['a']"},
        {"a"},
    ),
    "groups that include each other twice": (
        {
            "pyproject.toml": "[dependency-groups]\ntest = [{include-group = '0'}]\n40 = ['a']\n"
            + "".join(f"{n} = [{{include-group = '{n + 1}'}}, {{include-group = '{n + 1}'}}]\n" for n in range(40))
        },
        {"a"},
    ),
    "files that include each other twice": (
        {"requirements.txt": "-r 0", "25": "a", **{str(n): f"-r {n + 1}\n-r {n + 1}" for n in range(25)}},
        {"a"},
    ),
    "archives": ({"requirements.txt": "a\nno-1.0.tar.gz\nno-1.0-py3-none-any.whl"}, {"a"}),
    "files beyond their parsers": (
        {
            "pyproject.toml": "a = " + "[" * 5000,
            "Pipfile": "[packages]\na = {extras = true}",
            "setup.py": "a" + ".b()" * 400,
            "tests/test_blank.py": "\n" * 500_000,
        },
        {"a"},
    ),
    "extras that name each other": (
        {
            "pyproject.toml": "[project]\ndependencies = ['run']\n[project.optional-dependencies]\n"
            "Testing = ['a', 'Lib[fast]']\nfast = ['b']\ngpu = ['no']"
        },
        {"run", "a", "b"},
    ),
    "an extra that the tests import": (
        {
            "pyproject.toml": "[project.optional-dependencies]\nyml = ['PyYAML']\nbson = ['pymongo']\ngpu = ['no']",
            "tests/test_lib.py": "import yaml\nbson = pytest.importorskip('bson')",
        },
        {"PyYAML", "pymongo"},
    ),
    "a general group without its tools": (
        {
            "pyproject.toml": "[dependency-groups]\ndev = ['a', 'ruff', 'sphinx-x', 'mypy']",
            "tests/test_lib.py": "from mypy import api",
        },
        {"a", "mypy"},
    ),
    "markers": (
        {"test-requirements.txt": "a; python_version >= '3.12'\nno; python_version < '3.12'\nno; os_name == 'nt'"},
        {"a"},
    ),
    "requirements files as people save them": (
        {
            "requirements/tests.txt": "\ufeff# c\r\n-r base.txt\r\n\r\na==1 \\\r\n  --hash=sha256:00\r\n-e .\r\n",
            "requirements/base.txt": "b  # why\n-r tests.txt\n".encode("utf-16"),
            "requirements/docs.txt": "no",
            "docs/requirements.txt": "no",
        },
        {"a==1", "b"},
    ),
    "a repository cannot choose the index": (
        {"requirements-test.txt": "--index-url http://x.invalid\n-f .\na @ http://x.invalid/a.whl\ngit+ssh://x/y"},
        {"a"},
    ),
    "tox.ini": (
        {
            "tox.ini": "[base]\ndeps = a\n[testenv]\nextras = x\ndeps =\n {[base]deps}\n -r{toxinidir}/r.txt\n"
            " tests: c\n lint: no\n poetry\n[testenv:docs]\ndeps = no",
            "r.txt": "b",
            "setup.py": "",
            "setup.cfg": "[options.extras_require]\nx =\n d",
        },
        {"a", "b", "c", "d"},
    ),
    "tox in pyproject.toml": (
        {"pyproject.toml": "[dependency-groups]\nqa = ['a']\n[tool.tox.env_run_base]\ndependency_groups = ['qa']"},
        {"a"},
    ),
    "poetry": (
        {
            "pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'\na = '^1.2'\n"
            "no = {version = '1', optional = true}\n[tool.poetry.group.dev.dependencies]\n"
            "b = [{version = '1', python = '<3.10'}, {version = '~2.1', python = '^3.10', extras = ['x']}]"
        },
        {"a<2,>=1.2", "b[x]<2.2,>=2.1"},
    ),
    "Pipfile": ({"Pipfile": "[packages]\na = '*'\n[dev-packages]\nb = '>=1'"}, {"a", "b>=1"}),
    "plain requirements beside those for tests": ({"requirements.txt": "a", "requirements-test.txt": "b"}, {"a", "b"}),
    "plugins that the settings use": (
        {"pytest.ini": "[pytest]\naddopts = -ra --cov=lib\nasyncio_mode = auto\nfaulthandler_timeout = 1"},
        {"pytest-cov", "pytest-asyncio"},
    ),
    "hatch": ({"pyproject.toml": "[tool.hatch.envs.hatch-test]\nextra-dependencies = ['a']"}, {"a"}),
    "setup.py, not run": (
        {"setup.py": "raise SystemExit\nT = ['a']\nsetup(tests_require=T, install_requires=['b'], name=f())"},
        {"a", "b"},
    ),
    "files that cannot be parsed": (
        {"pyproject.toml": "[", "tox.ini": "=", "setup.py": "(", "setup.cfg": b"\xff"},
        set(),
    ),
    "tables of the wrong type": ({"pyproject.toml": "project = 1\ndependency-groups = {test = 2}\ntool = []"}, set()),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_requirements(project, files, expected):
    found = wanted(project(files))
    assert {*found.required, *found.optional} == {"pytest", *expected}


def test_a_recipe_adds_packages_and_replaces_those_of_the_same_name(project):
    found = wanted(project({"test-requirements.txt": "A==1\nb"}), ["a==2", "c"])
    assert (found.required, found.optional) == (("a==2", "c", "pytest"), ("b",))


@pytest.mark.parametrize(
    "files",
    [
        {"uv.lock": "[[package]]\nname = 'a'\nversion = '1.0'\n[[package]]\nname = 'lib'"},
        {"poetry.lock": "[[package]]\nname = 'a'\nversion = '1.0'"},
        {"pylock.toml": "[[packages]]\nname = 'a'\nversion = '1.0'"},
        {"Pipfile.lock": '{"develop": {"a": {"hashes": [], "version": "==1.0"}}}'},
        {"requirements/test.in": "a", "requirements/test.txt": "a==1.0 \\\n  --hash=sha256:00\n  # via x"},
    ],
)
def test_lock_files(project, files):
    assert locked_versions(project(files)) == {"a": ["1.0"]}


versions = st.lists(st.integers(0, 3), min_size=3, max_size=3)


@given(versions, versions)
def test_a_caret_allows_what_keeps_the_first_number_that_is_not_zero(floor, version):
    fixed = next((place for place, number in enumerate(floor) if number), 2) + 1
    allowed = SpecifierSet(poetry_specifier("^" + ".".join(map(str, floor))))
    assert (".".join(map(str, version)) in allowed) == (version >= floor and version[:fixed] == floor[:fixed])


@given(st.text("0123.*^~<>=!|, ab", max_size=14))
def test_any_poetry_constraint_is_used_or_noted(text):
    notes = []
    lines = poetry_requirements({"a": text})
    assert len(applicable(lines, MARKERS, notes)) + len(notes) == 1


@pytest.mark.parametrize(
    ("files", "date", "expected"),
    [
        ({}, BEFORE, ["3.13", "3.10"]),
        ({}, "2023-06-01T00:00:00Z", ["3.10", "3.8"]),
        ({"setup.py": "'Programming Language :: Python :: 3.11' 'Python :: 3.15'"}, BEFORE, ["3.11", "3.8"]),
        ({"tox.ini": "[tox]\nenvlist = py{39,312}"}, BEFORE, ["3.12", "3.9"]),
        ({".github/workflows/t.yml": "python-version: ['3.10', '3.14']\nuses: x@v3.12"}, BEFORE, ["3.14", "3.11"]),
        ({".python-version": "3.10.4\n", "tox.ini": "py313"}, BEFORE, ["3.10", "3.8"]),
        ({"pyproject.toml": "project.requires-python = '>=3.9.2,<3.11'"}, BEFORE, ["3.10", "3.9"]),
        ({"pyproject.toml": "project.requires-python = '==3.12.3'"}, BEFORE, ["3.12"]),
        ({"pyproject.toml": "tool.poetry.dependencies.python = '~3.11'"}, BEFORE, ["3.11"]),
        ({"pyproject.toml": "project.requires-python = '>=3.15'"}, BEFORE, ["3.15"]),
    ],
)
def test_python_versions(project, files, date, expected):
    assert likely_pythons(project(files, date=date)) == expected


@pytest.mark.parametrize(
    ("files", "test", "command"),
    [
        ({"examples/app/tests/test_app.py": ""}, "tests/test_lib.py", "pytest tests"),
        ({"pkg/b/tests/test_b.py": ""}, "pkg/a/tests/test_a.py", "pytest pkg/a/tests pkg/b/tests"),
        (
            {
                "pytest.ini": "[pytest]\ntestpaths = tests/unit gone",
                "tests/unit/test_u.py": "",
                "tests/slow/test_s.py": "",
            },
            "tests/unit/test_u.py",
            "pytest tests/unit",
        ),
        (
            {"pytest.ini": "[pytest]\ntestpaths = tests", "tests/test_a.py": ""},
            "x/tests/test_b.py",
            "pytest tests x/tests",
        ),
        ({}, "tests.py", "pytest -o 'python_files=test*.py *_test.py *_tests.py' tests.py"),
        ({}, "-x $(y)/tests/test_a.py", "pytest './-x $(y)/tests'"),
    ],
)
def test_commands(project, files, test, command):
    assert pytest_commands(project(files, test), project.candidate) == {"": command}


SETTINGS = "[tool.pytest.ini_options]\ntestpaths = ['tests/unit']"


@pytest.mark.parametrize(
    ("top", "changed", "commands"),
    [
        (
            "",
            ["a/tests/unit/test_a.py", "b/tests/test_b.py"],
            {"a/": "cd a && pytest tests/unit", "b/": "cd b && pytest tests"},
        ),
        (
            SETTINGS,
            ["a/tests/unit/test_a.py", "b/tests/test_b.py"],
            {"a/": "cd a && pytest tests/unit", "": "pytest tests/unit b/tests"},
        ),
        ("", ["a/tests/unit/test_a.py", "data/tests/case.txt"], {"a/": "cd a && pytest tests/unit"}),
        ("", ["a/inner/tests/unit/test_inner.py"], {"a/inner/": "cd a/inner && pytest tests/unit"}),
    ],
    ids=["each apart", "one shares the settings at the top", "one has only data", "one inside another"],
)
def test_commands_in_a_monorepo(repo, top, changed, commands):
    packages = {"": top, "a/": SETTINGS, "a/inner/": SETTINGS, "b/": "", "data/": ""}
    files = {f"{folder}pyproject.toml": text for folder, text in packages.items()}
    repo.commit("Start", {**files, "tests/unit/test_top.py": "", "a/lib.py": ""}, date=BEFORE)
    repo.commit("Change", dict.fromkeys(["a/lib.py", *changed], "x = 1"), date=AFTER)
    task = last_change(repo)
    fixed = PythonProject(repo.repository, task.change.fix_commit, task.candidate.layout)
    assert pytest_commands(fixed, task.candidate) == commands

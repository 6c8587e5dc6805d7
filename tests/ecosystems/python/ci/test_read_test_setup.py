"""What is read from a repository's workflows, task runners and scripts."""

import random
import shlex
from textwrap import dedent, indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.python.ci import read_test_setup
from freshbench.ecosystems.python.ci.expressions import evaluate
from freshbench.ecosystems.python.ci.files import UNKNOWN
from freshbench.ecosystems.python.ci.shell import commands
from freshbench.ecosystems.python.ci.trace import Script
from freshbench.ecosystems.python.project import PythonProject
from freshbench.ecosystems.python.system_packages import from_debian, providing
from freshbench.ecosystems.python.test_discovery import detect_layout
from freshbench.model.config import Recipe

WORKFLOW = ".github/workflows/test.yml"
PYPROJECT = """
[project]
name = "lib"
optional-dependencies = {fast = ["a"], docs = ["b"], docker = ["c"]}
[dependency-groups]
dev = ["a"]
test = ["b"]
lint = ["c"]
"""
BASE = {"lib.py": "", "tests/test_lib.py": "'MODE', 'DB_HOST', 'DB_PORT'", "pyproject.toml": PYPROJECT}
DJANGO = """
from django.core.management import execute_from_command_line
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
"""
RUNTESTS = DJANGO + "execute_from_command_line(['x', 'test'])"


class InMemory(PythonProject):
    """The same reader without git, for the tests that read hundreds of trees."""

    def __init__(self, files):
        super().__init__(self, "", detect_layout(files))
        vars(self).update(files={path: path for path in files}, texts=files)

    def blobs(self, paths):
        return [(path, self.texts[path].encode()) for path in paths]


def job(*scripts, settings=""):
    steps = "".join(f"    - run: |\n{indent(dedent(script), ' ' * 8)}\n" for script in scripts)
    return {WORKFLOW: f"on: push\njobs:\n  test:\n{indent(dedent(settings), ' ' * 4)}\n    steps:\n{steps}"}


def read(files, folder=""):
    setup = read_test_setup(InMemory({**BASE, **{path: dedent(text) for path, text in files.items()}}), folder)
    recipe = Recipe().plus(*(addition.recipe for addition in setup.additions))
    found = {**recipe.model_dump(exclude_defaults=True), "paths": tuple(setup.test_paths)}
    return {key: " ".join(value) if isinstance(value, tuple) else value for key, value in found.items() if value}


CASES = {
    "nothing": ({}, {}),
    "pip": (
        job(
            "python -Im pip install -U pip tox 'a>=1' lib git+https://x.invalid/y -e '.[fast,docs]' -r r.txt -r no.txt",
            "sudo apt-get install -y gcc gettext libxml2-dev unheard-of",
            "coverage run -m pytest --ignore r.txt tests missing",
            "pip install later",
        )
        | {"r.txt": ""},
        {
            "optional_packages": "a>=1",
            "extras": "fast",
            "requirement_files": "r.txt",
            "subprojects": ".",
            "tools": "gettext libxml2-devel",
            "paths": "tests",
        },
    ),
    "uv": (
        job("uv run --all-extras --with a,b[x,y] pytest"),
        {"extras": "fast docker", "groups": "dev", "subprojects": ".", "optional_packages": "a b[x,y]"},
    ),
    "uv without dev": (
        job("uv sync --all-groups --no-dev", "uv run --no-sync pytest"),
        {"groups": "test", "subprojects": "."},
    ),
    "poetry": (
        job("poetry install --only main,test -E fast", "poetry run pytest"),
        {"groups": "test", "extras": "fast", "subprojects": "."},
    ),
    "pdm": (
        job("pdm install -G fast -dG test", "pdm run test")
        | {"pyproject.toml": PYPROJECT + "[tool.pdm.scripts]\ntest = {cmd = 'pytest tests', env = {MODE = 'a'}}"},
        {"groups": "test", "extras": "fast", "subprojects": ".", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "shell branches": (
        job(
            """
            if [ "$MODE" = a ]; then pip install a; else pip install no; fi
            case "$MODE" in b|c) pip install no ;; a) pip install b ;; *) pip install no ;; esac
            cat <<END
            pip install no
            END
            echo "MORE=c d" >> $GITHUB_ENV  # pip install no
            """,
            "pip install $MORE && (cd tests; ls) && xvfb-run -a pytest tests 2>&1 | tee lib.py",
            settings="env: {MODE: a}",
        ),
        {"optional_packages": "a b c d", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "the plainest entry of a matrix": (
        job(
            "pip install ${{ matrix.db }}-${{ matrix.deps }}-${{ matrix.python }}-${{ matrix.os }}; pytest",
            settings="""
            runs-on: ${{ matrix.os }}
            strategy:
              matrix:
                os: [windows, ubuntu]
                python: [3.10, 3.12]
                db: [mysql, postgres, sqlite]
                deps: [minimum, old, new]
                exclude: [{deps: old}]
            """,
        ),
        {"optional_packages": "sqlite-new-3.12-ubuntu"},
    ),
    "the newest entry of a matrix": (
        job(
            "pip install 'a==${{ matrix.a }}.*' 'b===x'; pytest",
            settings="""
            strategy:
              matrix:
                python: [3.12]
                a: [1.8, 1.9, 1.11, 2.0, 2.10, 2.9, main]
                include: [{python: 3.13, a: 3.0}]
            """,
        ),
        {"optional_packages": "a==2.10.* b===x"},
    ),
    "the newest released environment of tox": (
        {
            "tox.ini": """
            [tox]
            envlist = py312-{a42,a51,a50,a60,latest}, base
            [testenv]
            deps =
                a42: a>=4.2rc1,<5.0
                a50: a>=5.0b1,<5.1
                a51: a>=5.1a1,<5.2
                a60: a==6.0b1
                latest: https://x.invalid/main.tar.gz
                base: a
            commands = pytest
            """
        },
        {"optional_packages": "a<5.2"},
    ),
    "the newest group and the newest file": (
        job(
            "pip install --group a${{ matrix.a }} -r b${{ matrix.b }}.txt; pytest",
            settings="strategy: {matrix: {a: [1, 2, 3], b: [1, 2]}}",
        )
        | {"pyproject.toml": "[dependency-groups]\na1 = ['a<2']\na2 = ['a<3']\na3 = ['a>=3a1,<4']"}
        | {"b1.txt": "b==1", "b2.txt": "b==2"},
        {"groups": "a2", "requirement_files": "b2.txt"},
    ),
    "the newest parameter of nox": (
        {
            "noxfile.py": """
            @nox.session
            @nox.parametrize("a", ["4.2", "4.10", "main"])
            def tests(session, a):
                session.install(f"a=={a}")
                session.run("pytest")
            """
        },
        {"optional_packages": "a==4.10"},
    ),
    "values of options and files are no packages": (
        job("pip install --root-user-action ignore a b-1.zip; uv pip install --override x.txt c; pytest"),
        {"optional_packages": "a c"},
    ),
    "steps that are named after systems": (
        {
            WORKFLOW: """
            on: push
            jobs:
              test:
                steps:
                - {name: Install (Linux/macOS), run: pip install a}
                - {name: Install (Windows), run: pip install no}
                - {name: Test (not Windows), run: pytest}
            """
        },
        {"optional_packages": "a"},
    ),
    "services": (
        job(
            "pytest",
            settings="""
            services:
              db: {image: "postgres:16", env: {POSTGRES_PASSWORD: pw}, ports: ["5433:5432"]}
              cache: {image: redis}
              other: {image: mysql}
            env:
              DATABASE_URL: postgres://u:pw@db:5433/db
              DB_HOST: db
              REDIS_PORT: ${{ job.services.cache.ports[6379] }}
              OTHER_URL: mysql://localhost/x
              DATABASE_HOST: other
            """,
        ),
        {
            "services": "postgresql redis",
            "env": {
                "DATABASE_URL": "postgres://u:pw@localhost:5432/db",
                "DB_HOST": "localhost",
                "REDIS_PORT": "6379",
                "POSTGRES_PASSWORD": "pw",
            },
        },
    ),
    "a reusable workflow and a composite action": (
        {
            WORKFLOW: """
            on: push
            jobs:
              docs: {steps: [{run: pip install no; pytest}]}
              test: {uses: ./.github/workflows/inner.yml, with: {package: a}}
            """,
            ".github/workflows/inner.yml": """
            on: {workflow_call: {inputs: {package: {default: no}}}}
            jobs:
              run:
                steps:
                - {uses: ./.github/setup, with: {name: "${{ inputs.package }}"}}
                - {uses: someone/redis-github-action@1}
                - {run: pip install no, if: "runner.os == 'Windows' || !inputs.package"}
                - {run: sh scripts/test.sh}
            """,
            ".github/setup/action.yml": "runs: {steps: [{run: 'pip install ${{ inputs.name }}'}]}",
            "scripts/test.sh": 'cd "$(dirname "$0")/.."\nexport PYTHONPATH=./scripts:/usr:..:$X\npytest "$@" tests',
        },
        {"optional_packages": "a", "services": "redis", "env": {"PYTHONPATH": "/testbed/scripts"}, "paths": "tests"},
    ),
    "make, then tox": (
        job("pip install no", "make check")
        | {
            "Makefile": "ENV ?= py312-new\ncheck: lint test\nlint:\n\tpip install no\ntest:\n\t@tox -e $(ENV)\n",
            "tox.ini": """
            [base]
            deps = a
            [testenv]
            deps =
                {[base]deps}
                py3{11,12}-!old: b
                old: no
                -r{toxinidir}/r.txt
            extras = fast
            dependency_groups = test
            setenv = MODE = {env:MODE:a}
            changedir = tests
            commands = pytest {posargs:unit}
            """,
            "r.txt": "",
            "tests/unit/test_a.py": "",
        },
        {
            "optional_packages": "a b",
            "extras": "fast",
            "groups": "test",
            "requirement_files": "r.txt",
            "subprojects": ".",
            "env": {"MODE": "a"},
            "paths": "tests/unit",
        },
    ),
    "tox without a known command": (
        {"tox.ini": "[testenv]\ndeps =\n a\n tests: b\n lint: no"},
        {"optional_packages": "a b"},
    ),
    "tox.toml": (
        {
            "tox.toml": """
            env_list = ["docs", "3.12"]
            [env_run_base]
            deps = [{replace = "ref", of = ["env", "docs", "deps"]}]
            set_env = {MODE = "a"}
            commands = [["pytest", {replace = "posargs", default = ["tests"], extend = true}]]
            [env.docs]
            deps = ["a>=1"]
            """
        },
        {"optional_packages": "a>=1", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "nox": (
        {
            "noxfile.py": """
            raise SystemExit
            DEPS = ["a", "b"]
            def prepare(session, extra):
                session.install("-e", f".[{extra}]", *DEPS)
            @nox.session
            def lint(session):
                session.install("no")
            @nox.session(python=["3.12"])
            def tests(session):
                prepare(session, "fast")
                session.run("pytest", *(session.posargs or ["tests"]), env={"MODE": "a"})
            """
        },
        {"optional_packages": "a b", "extras": "fast", "subprojects": ".", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "hatch": (
        job("hatch run test:all")
        | {
            "hatch.toml": """
            [envs.default]
            dependencies = ["a"]
            env-vars = {MODE = "a"}
            [envs.test]
            extra-dependencies = ["b"]
            scripts = {all = ["one", "echo"], one = "pytest {args:tests}"}
            """
        },
        {"optional_packages": "a b", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "just": (
        {"justfile": "export MODE := 'a'\nsetup:\n  pip install a\ntest *where='tests': setup\n  pytest {{ where }}"},
        {"optional_packages": "a", "env": {"MODE": "a"}, "paths": "tests"},
    ),
    "poe": (
        {"pyproject.toml": "[tool.poe.tasks]\ntest = ['unit']\nunit = {cmd = 'pytest tests', env = {MODE = 'a'}}"},
        {"env": {"MODE": "a"}, "paths": "tests"},
    ),
    "runtests.py alone": (
        {"runtests.py": RUNTESTS},
        {
            "test_runner": "django",
            "test_command": "python runtests.py",
            "env": {"DJANGO_SETTINGS_MODULE": "tests.settings"},
        },
    ),
    "a command stays text": (
        job("cd tests && coverage run -p ./manage.py test --parallel 4 'a; b' -v $LEVEL") | {"tests/manage.py": DJANGO},
        {
            "test_runner": "django",
            "test_command": "cd tests && python manage.py test 'a; b'",
            "env": {"DJANGO_SETTINGS_MODULE": "tests.settings"},
        },
    ),
    "manage.py beside pytest's own settings": (
        {"manage.py": DJANGO, "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = other"},
        {},
    ),
    "--ds": (job("pytest --ds=a.b"), {"env": {"DJANGO_SETTINGS_MODULE": "a.b"}}),
    "a script that prepares unittest": (
        job("python run_tests.py") | {"run_tests.py": "os.environ['A'] = '1'\nunittest.TextTestRunner().run(suite)"},
        {"test_runner": "unittest", "test_command": "python run_tests.py"},
    ),
    "plain unittest": (job("pip install a", "python -m unittest discover"), {"optional_packages": "a"}),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_read(name):
    files, expected = CASES[name]
    assert read(files) == expected


def test_each_addition_names_one_file_and_one_kind_of_thing(repo):
    files = (
        BASE
        | job("apt-get install gettext; tox")
        | {"tox.ini": "[testenv]\ndeps = a\nsetenv = MODE=a\ncommands = pytest"}
    )
    repo.commit("Start", files)
    project = PythonProject(repo.repository, repo.repository.commit("HEAD"), detect_layout(files))
    assert [(addition.reason, addition.recipe) for addition in read_test_setup(project).additions] == [
        (WORKFLOW, Recipe(tools="gettext")),
        ("tox.ini", Recipe(optional_packages="a")),
        ("tox.ini", Recipe(env={"MODE": "a"})),
    ]


def test_a_workflow_whose_name_is_not_utf_8_can_be_stored():
    files = BASE | {".github/workflows/\udce9.yml": job("pip install a; pytest")[WORKFLOW]}
    (addition,) = read_test_setup(InMemory(files)).additions
    assert "udce9.yml" in addition.model_dump_json()


def test_a_subproject_gets_the_job_or_the_files_that_test_it():
    files = job(
        "cd ${{ matrix.folder }}; pip install -e . ../a; pytest tests",
        settings="strategy: {matrix: {folder: [libs/a, libs/b]}}",
    )
    files |= {f"libs/{name}/{path}": "" for name in "abcd" for path in ("pyproject.toml", "tests/test_x.py")}
    files["libs/c/tox.ini"] = "[testenv]\ndeps = c\ncommands = pytest tests"
    assert read(files, "libs/b/") == {"subprojects": "libs/a libs/b", "paths": "libs/b/tests"}
    assert read(files, "libs/c/") == {"optional_packages": "c", "paths": "libs/c/tests"}
    assert read(files, "libs/d/") == {}


def test_only_harmless_variables_that_something_reads_are_kept():
    names = """PATH HOME
    LD_PRELOAD GIT_DIR PIP_INDEX_URL UV_INDEX PYTHONHOME PYTHONHASHSEED PYTHONSTARTUP PYTHONOPTIMIZE
    PYTEST_ADDOPTS FRESHBENCH_X BASH_ENV ENV https_proxy TZ LC_ALL LANG CFLAGS CC FORCE_COLOR COVERAGE_FILE CI
    LIB_NO_EXTENSIONS LIB_PUREPYTHON RUN_SLOW LIB_NETWORK_TESTS API_TOKEN AWS_SECRET_ACCESS_KEY""".split()  # noqa: SIM905
    values = {"A": "${{ secrets.A }}", "B": "/etc/passwd", "C": "https://x.invalid", "D": "redis://localhost"}
    env = dict.fromkeys(names, "1") | values | {"KEPT": "1"}
    files = job("pytest", settings=f"env: {env | {'UNREAD': '1'}}") | {"tests/conftest.py": repr(list(env))}
    assert read(files) == {"env": {"KEPT": "1"}}


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
HOSTILE = {
    "aliases": {WORKFLOW: f"a0: &a0 x\n{ALIASES}jobs: {{test: {{steps: *a12}}}}"},
    "an alias of itself": {WORKFLOW: "jobs: &a {test: *a}"},
    "nesting": {WORKFLOW: "[" * 100_000, "tox.toml": "a = " + "[" * 5000, "noxfile.py": "a = " + "1+" * 50_000 + "1"},
    "a workflow that calls itself": {WORKFLOW: f"on: push\njobs: {{test: {{uses: ./{WORKFLOW}}}}}"},
    "a huge matrix": job("true", settings=f"strategy: {{matrix: { {f'k{n}': [1, 2, 3] for n in range(30)} }}}"),
    "shell": job("A=aaaaaaaa\n" + "A=$A$A$A\n" * 50, "sh a.sh") | {"a.sh": "sh a.sh; sh a.sh"},
    "make": {"Makefile": "A = " + "$(A)" * 50 + "\ntest: test test\n\t$(A)"},
    "operators": {"noxfile.py": "-" * 100_000 + "1", "pyproject.toml": "a = " + "[" * 5000},
    "tox": {"tox.ini": "[tox]\nenvlist = " + "{a,b}" * 50 + "\n[testenv]\ndeps = {[testenv]deps} {[testenv]deps}"},
    "a falling range": {"tox.ini": "[tox]\nenvlist = " + "{a,b}" * 50 + "{9-0}"},
    "spaces": {"tox.ini": "[testenv]\na" + " " * 500_000 + "b"},
    "brackets": job(f"[ a = '{'[' * 90_000}' ] && pytest"),
    "nox": {"noxfile.py": "a = ['aaaa']\n" + "a = a + a\n" * 50},
}


@pytest.mark.parametrize("name", HOSTILE)
def test_files_that_expand_without_end_count_as_empty(name):
    assert read(HOSTILE[name] | {"runtests.py": RUNTESTS})["test_command"] == "python runtests.py"


@pytest.mark.parametrize("name", CASES)
def test_damaged_files_never_raise(name):
    chance = random.Random(name)
    pieces = [*"{}[]()'\"\\$:=#,*&|;-\n\t\0 ", "${{", "esac", "fi", ";;", "[]", "{}", "1", "true", "..", "/", ""]
    for _ in range(20):
        files = {path: dedent(text) for path, text in CASES[name][0].items()}
        for path in chance.choices(list(files), k=2) if files else []:
            start = chance.randrange(len(files[path]) + 1)
            files[path] = files[path][:start] + chance.choice(pieces) + files[path][start + chance.randrange(6) :]
        assert UNKNOWN not in str(read(files))


@given(st.lists(st.text("ab '\"\\;&|#<>{}*=é", min_size=1), max_size=5))
def test_quoted_words_are_read_back(words):
    line = shlex.join(["run", *words])
    assert list(commands(line, lambda: Script("", ""))) == [["run", *words]]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.tox || format('py{0}', matrix.python)", "py3.10"),
        ("!startsWith(matrix.python, 'PyPy') && 'it''s' || 'no'", "it's"),
        ("contains(fromJSON('[\"3.10\"]'), matrix['python'])", "true"),
        ("secrets.KEY", UNKNOWN),
        ("((", UNKNOWN),
    ],
)
def test_expressions(expression, value):
    assert evaluate(expression, {"matrix": {"python": "3.10"}}) == value


def test_system_packages():
    names = ["libcurl4-openssl-dev", "zlib1g-dev", "libenchant-2-dev", "openjdk-17-jre-headless", "g++"]
    assert list(map(from_debian, names)) == ["libcurl", "zlib", "enchant", "openjdk", None]
    assert list(map(providing, ["msgfmt", "libpq-fe.h", "cobol"])) == ["gettext", "libpq", None]

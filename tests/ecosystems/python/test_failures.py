"""What is read from the output of a failure, and which repair follows from it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems import ecosystem_named
from freshbench.ecosystems.base import ChangeSetup, CommitTree, Symptom
from freshbench.ecosystems.python.failures import read_failures
from freshbench.model.config import Recipe
from freshbench.model.snapshot import Environment
from support.sandboxes import AFTER, BEFORE, last_change

LINES = {
    "E   ModuleNotFoundError: No module named 'yaml.cyaml'": ("module", "yaml.cyaml"),
    "ImportError: cannot import name 'b' from 'a' (unknown location)": ("module", "a.b"),
    "Skipped: could not import 'numpy'": ("module", "numpy"),
    "PackageNotFoundError: No package metadata was found for my-lib": ("package", "my-lib"),
    "ImportError: run `pip install 'lib[email]'`": ("package", "lib[email]"),
    "pytest: error: unrecognized arguments: --cov=lib": ("plugin", "cov"),
    "'asyncio' not found in `markers` configuration option": ("plugin", "asyncio"),
    "async def functions are not natively supported.": ("plugin", "asyncio"),
    "E       fixture 'mocker' not found": ("fixture", "mocker"),
    "OSError: libsndfile.so.1: cannot open shared object file": ("library", "libsndfile"),
    "CMake Error: Could NOT find ZLIB (missing: ZLIB_LIBRARY)": ("library", "ZLIB"),
    "The headers or library files could not be found for zlib,": ("library", "zlib"),
    "Error: install the development package of libxslt, and make again.": ("library", "libxslt"),
    "ld: cannot find -lyaml: No such file or directory": ("library", "yaml"),
    "x.c:1:10: fatal error: openssl/ssl.h: No such file or directory": ("header", "openssl/ssl.h"),
    "FileNotFoundError: [Errno 2] No such file or directory: 'msgfmt'": ("program", "msgfmt"),
    "/bin/sh: 1: dot: not found": ("program", "dot"),
    "Requested setting USE_TZ, but settings are not configured.": ("settings", "settings"),
    "KeyError: 'SERVICE_KEY'": ("variable", "SERVICE_KEY"),
    'OperationalError: port 5432 failed: FATAL:  role "app" does not exist': ("role", "app"),
    'FATAL:  database "shop" does not exist': ("database", "shop"),
    "Error 111 connecting to localhost:6379. Connection refused.": ("service", "redis"),
}


@pytest.mark.parametrize(("line", "expected"), LINES.items())
def test_each_kind_of_failure_is_read_once(line, expected):
    assert [failure[:2] for failure in read_failures(f"noise\n{line}\n{line}\nassert 1 == 2")] == [expected]


@given(st.lists(st.text() | st.sampled_from([piece for line in LINES for piece in line.partition("'")])).map("".join))
def test_any_text_gives_causes_and_valid_remedies(text):
    for failure in read_failures(text):
        assert failure.cause
        assert failure.remedy is None or Recipe.model_validate(failure.remedy.model_dump()) == failure.remedy


def test_a_library_that_is_only_mentioned_is_not_missing():
    assert read_failures("Building with the library zlib\nzlib is required\nheader missing in src/zlib/a.c") == []


def test_an_option_is_not_taken_for_a_library():
    assert read_failures("No package '--cflags' found") == []


@pytest.fixture
def setup(repo):
    def make(files, fix=None):
        repo.commit("Start", {"lib.py": "", "tests/test_lib.py": "", **files}, date=BEFORE)
        repo.commit("Change", {"lib.py": "x = 1", "tests/test_lib.py": "y = 1", **(fix or {})}, date=AFTER)
        task = last_change(repo)
        commits = task.change.base_commit, task.change.fix_commit
        trees = [CommitTree(repo.repository, commit, task.candidate.layout) for commit in commits]
        return ChangeSetup(*trees, task.candidate.changed_code, "3.12", Recipe())

    return make


def repairs(setup, text, is_blocking=True, **recipe):
    installed = Environment(python="3.12.1", conda_packages=(), lock="six==1.0", as_of="", sources=())
    found = ecosystem_named("python").repairs(setup, Recipe(**recipe), installed, [Symptom(text, is_blocking)])
    return [repair.recipe.model_dump(exclude_defaults=True) for repair in found]


def test_postgresql_is_told_to_create_what_the_tests_expect(setup):
    log = 'FATAL:  role "app" does not exist\nFATAL:  database "shop" does not exist'
    assert repairs(setup({}), log) == [{"env": {"POSTGRES_USER": "app"}}, {"env": {"POSTGRES_DB": "shop"}}]


def test_a_guessed_name_is_installed_only_on_a_trusted_word_or_the_project_s_own(setup):
    change = setup({"docs-requirements.txt": "py-odd>=2", "uv.lock": "[[package]]\nname = 'rare'\nversion = '1'"})
    assert repairs(change, "No module named 'yaml'") == [{"optional_packages": ("PyYAML",)}]
    assert repairs(change, "No module named 'odd.part'") == [{"optional_packages": ("py-odd>=2",)}]
    assert repairs(change, "No module named 'rare'") == [{"optional_packages": ("rare",)}]
    assert repairs(change, "No module named 'unheard_of'\nrun pip install unheard-of") == []
    assert repairs(change, "No module named 'yaml'", exclude_packages="pyyaml") == []


def test_a_package_that_was_left_out_is_insisted_on_only_for_the_change_s_own_tests(setup):
    change = setup({})
    assert repairs(change, "No module named 'torch'", optional_packages="torch") == [{"packages": ("torch",)}]
    assert repairs(change, "No module named 'torch'", is_blocking=False, optional_packages="torch") == []
    assert repairs(change, "No module named 'six.gone'", optional_packages="six") == []


def test_a_library_is_found_under_each_of_its_spellings(setup):
    text = "Could NOT find ZLIB\ncannot find -ljpeg\nNo package 'libffi' found\nCould NOT find Unheard"
    assert [repair["tools"] for repair in repairs(setup({}), text)] == [("zlib",), ("libjpeg-turbo",), ("libffi",)]


def test_variables_and_django_s_settings_come_from_the_project_s_files(setup):
    files = {
        ".env.example": "API_URL='http://localhost'",
        "other.py": "os.environ['API_URL'], d['MAX_SIZE'], os.getenv('LD_PRELOAD')",
        "demo/settings.py": "DATABASES",
        "tests/settings.py": "DATABASES",
    }
    change = setup(files)
    assert repairs(change, "KeyError: 'API_URL'") == [{"env": {"API_URL": "http://localhost"}}]
    assert repairs(change, "KeyError: 'MAX_SIZE'\nKeyError: 'LD_PRELOAD'") == []
    assert repairs(change, "settings are not configured") == [
        {"optional_packages": ("pytest-django",), "env": {"DJANGO_SETTINGS_MODULE": "tests.settings"}}
    ]


def test_only_dependencies_that_the_fix_adds_or_tightens_are_its_own(setup):
    before, after = (
        f"[project]\nname = 'lib'\ndependencies = {lines}"
        for lines in (["same", "loose<2,>1", "old>=1"], ["same", "loose>1", "old>=2", "new", "no; os_name == 'nt'"])
    )
    change = setup({"pyproject.toml": before}, {"pyproject.toml": after})
    (addition,) = ecosystem_named("python").declared_additions(change)
    assert (addition.is_from_fix, addition.recipe.packages) == (True, ("new", "old>=2"))


def test_a_module_that_only_the_fix_imports_counts_as_a_dependency_that_it_adds(setup):
    change = setup({"other.py": "import six"}, {"lib.py": "import six\nimport yaml"})
    symptom = Symptom("No module named 'yaml'\nNo module named 'six'", is_blocking=True)
    found = ecosystem_named("python").repairs(change, Recipe(), None, [symptom])
    assert [(repair.is_from_fix, repair.recipe.packages) for repair in found] == [(True, ("PyYAML",)), (False, ())]


def test_a_dependency_that_fails_to_import_is_asked_for_in_a_newer_version(setup):
    frames = [
        'File "/testbed/tests/conftest.py", line 1',
        'File "/opt/venv/lib/python3.12/site-packages/six.py", line 2',
    ]
    error = "ImportError: cannot import name 'Gone' from 'other'"
    change = setup({})
    assert repairs(change, "\n".join([*frames, error])) == [{"optional_packages": ("six>1.0",)}]
    assert repairs(change, "\n".join([*reversed(frames), error])) == []

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.python.test_discovery import detect_layout

SOURCE = [
    *("src/click/__init__.py", "src/click/testing.py", "latest.py", "contests/entry.py", "pkg/attest.py"),
    *("src/_pytest/main.py", "numpy/__init__.py", "numpy/testing/utils.py", "django/__init__.py"),
    *("django/test/client.py", "django/test/testcases.py", "werkzeug/test.py", "tests_helper.txt"),
    *("docs/testing/index.md", "django_test_tools/plan.py", "pkg/__init__.py", "pkg/spec/parser.py"),
    *("libs/standard-tests/pyproject.toml", "libs/standard-tests/kit/base.py", "src/testing/server.py"),
]
TESTS = [
    *("Tests/images/a.png", "fooTestCases/data.txt", "pkg/tests/helper.py", "pkg/test_core.py", "test.py"),
    *("pkg/core_test.py", "app/tests.py", "conftest.py", "pkg/conftest.py", "testing/util.py", "test/a.json"),
    *("numpy/testing/tests/test_utils.py", "pkg/test/unit/test_a.py", "pkg/test/data.csv", "t/data.json"),
    *("t/unit/test_a.py", "typing_tests/baseline.py", "pkg/test_data/a.xml", "lib/test/support.py"),
]
LAYOUT = detect_layout(SOURCE + TESTS)


@pytest.mark.parametrize("path", SOURCE + TESTS)
def test_paths_are_split_by_component(path):
    assert LAYOUT.is_test(path) == (path in TESTS)


@pytest.mark.parametrize("path", ["new/test_x.py", "new/tests/a.txt", "new/conftest.py", "testing/new.py", "t"])
def test_new_test_like_paths_match(path):
    assert LAYOUT.is_test(path)


def test_only_outermost_folders_are_listed():
    assert detect_layout(["tests/unit/tests/a.py", "pkg/tests/b.py"]).test_dirs == ("pkg/tests", "tests")


def test_a_recipe_replaces_the_folders_but_not_the_file_names():
    paths = ["checks/a.py", "checks2/a.py", "run.py", "pkg/tests/rule.py", "pkg/test_a.py"]
    layout = detect_layout(paths, ["checks", "run.py"])
    assert layout.test_dirs == ("checks",)
    assert [path for path in paths if layout.is_test(path)] == ["checks/a.py", "run.py", "pkg/test_a.py"]


@pytest.mark.parametrize(
    ("statement", "shipped"),
    [
        ("from .tests import TESTS", True),
        ("from pkg.tests import TESTS", True),
        ("from . import (\n    core,\n    tests,\n)", True),
        ("import pkg.tests", True),
        ("from other.tests import TESTS", False),
        ("def run():\n    from . import tests", False),
    ],
)
def test_a_module_that_its_package_imports_is_source(project, statement, shipped):
    files = {"pkg/tests.py": "def test_odd(n): pass\n", "pkg/defaults.py": statement, "tests/test_core.py": "pass\n"}
    commit = project.commit("Add template tests", files)
    candidate = project.mine()[commit].candidate
    assert ("pkg/tests.py" in candidate.source_files) == shipped != candidate.layout.is_test("pkg/tests.py")


def test_source_is_followed_through_the_whole_package(project):
    imports = (
        "from pkg.stats.sign_test import x\nfrom ..tests import client, test_core\ndef f():\n    import pkg.lazy_test\n"
    )
    source = ["pkg/stats/sign_test.py", "pkg/stats/sitecustomize.py", "pkg/lazy_test.py", "pkg/tests/client.py"]
    files = {
        **dict.fromkeys([*source, "pkg/unused_test.py", "pkg/run_test.py"], "x = 1\n"),
        "pkg/stats/sign_test.py": "from . import sitecustomize\n",
        "pkg/report/__init__.py": imports,
        "pkg/bench.py": "import pkg.conftest, pkg.other\nimport pkg.tests.common\nfrom pkg import test_it\n",
        "pkg/conftest.py": "x = 1\n",
        "pkg/tests/common.py": "x = 1\n",
        "pkg/test_it.py": "def test_it(): pass\n",
        "pkg/tests/test_core.py": "def test_it(): pass\n",
        "runtests.py": "import pkg.run_test\n",
    }
    commit = project.commit("Add statistics", files)
    assert project.mine()[commit].candidate.layout.moved == tuple(sorted(source))


NAMES = st.text("ab.+*([|\\$ \né", min_size=1, max_size=4)


@given(st.lists(NAMES, min_size=1, max_size=3), NAMES, NAMES)
def test_any_folder_name_is_matched_literally(parents, name, other):
    folder = "/".join([*parents, "testdata"])
    layout = detect_layout([f"{folder}/{name}"])
    assert layout.test_dirs == (folder,)
    assert layout.is_test(f"{folder}/{other}")
    for outside in (f"{other}{folder}/{name}", f"{folder}{other}/{name}", "/".join([*parents, name])):
        assert not re.fullmatch(layout.pattern, outside, re.DOTALL)

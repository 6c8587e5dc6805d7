"""Recognise the commands that start tests."""

import posixpath
import re
import shlex

from freshbench.ecosystems.python.ci.files import UNKNOWN, Files
from freshbench.ecosystems.python.ci.shell import Arguments
from freshbench.ecosystems.python.ci.trace import Run, Script, is_variant
from freshbench.model.config import RunnerName
from freshbench.model.snapshot import TESTBED

SETTINGS = "DJANGO_SETTINGS_MODULE"
_PYTEST_VALUED = (
    "-k -m -n -p -c -o -W -r --cov --cov-config --cov-report --ignore --ignore-glob --deselect --rootdir --confcutdir"
    " --basetemp --junitxml --junit-xml --ds --config-file --doctest-glob --log-file --html --mypy-ini-file"
)
_SETS_SETTINGS = re.compile(rf"""{SETTINGS}["']\s*+(?:,|\]\s*+=)\s*+["']([\w.]+)["']""")
_SETS_UP = re.compile(r"\benviron\b|sys\.path|chdir\(|\b(setup|set_up|configure|init|install)\w{0,40}\(")
_ONLY_FOR_CI = re.compile(r"\0(--testrunner[\0=]xmlrunner[\w.]*|--parallel([\0=](\d+|auto))?|--failfast)(?![^\0])")


def _with_settings(at: Script, given: list[str]) -> Script:
    return at.setting({SETTINGS: given[-1]}) if given else at


def pytest_run(files: Files, at: Script, words: list[str]) -> Run:
    args = Arguments(words, _PYTEST_VALUED)
    found = [files.find(at.cwd, word.partition("::")[0]) for word in (*args.operands, *args.rest)]
    paths = tuple(dict.fromkeys(path for path in found if path and path != files.package_of(path)))
    is_selection = any(re.match(r"[( ]*+(?!not\b)\w", value) for value in args.values("-k -m"))
    is_aside = bool(paths) and all(
        (path in files.project.files and posixpath.basename(path) != "tests.py")
        or is_variant(files, path)
        or re.match(r"(docs?|examples?|scripts)(/|$)", path)
        for path in paths
    )
    is_partial = is_selection or is_aside or args.has("--collect-only --co --version")
    packages = frozenset(map(files.package_of, filter(None, found)))
    return Run(_with_settings(at, args.values("--ds")), paths, packages, is_partial)


def _own_runner(at: Script, runner: RunnerName, words: list[str]) -> Run:
    given = Arguments(words, "--settings").values("--settings")
    kept: list[str] = []
    for word in _ONLY_FOR_CI.sub("", "\0".join(filter(None, words))).split("\0"):
        if UNKNOWN not in word:
            kept.append(word)
        elif not word.startswith("-") and kept and kept[-1].startswith("-") and "=" not in kept[-1]:
            kept.pop()
    command = shlex.join(["python", *kept])
    command = command if at.cwd == "." else f"cd {shlex.quote(at.cwd)} && {command}"
    return Run(_with_settings(at, given), runner=runner, command=command)


def django_run(at: Script, words: list[str]) -> Run | None:
    return _own_runner(at, "django", ["-m", "django", *words]) if words[:1] == ["test"] else None


def script_run(files: Files, at: Script, path: str, words: list[str], module: str = "") -> Run | None:
    """What a Python script of the repository starts, if that is tests. `module` is its name after `python -m`."""
    text, name = files.text(path), posixpath.basename(path)
    files.spend(text)
    if name == "setup.py":
        return Run(at) if words[:1] in (["test"], ["pytest"]) else None
    if not ("test" in path.lower() or words[:1] == ["test"]):
        return None
    settings = _SETS_SETTINGS.search(text)
    if settings and SETTINGS not in at.env:
        at = at.setting({SETTINGS: settings[1]})
    if re.search(r"""pytest\.(console_)?main\b|["']pytest["']""", text):
        return pytest_run(files, at, words)
    start = ["-m", module] if module else [posixpath.relpath(f"{TESTBED}/{path}", f"{TESTBED}/{at.cwd}")]
    if "django" in text and re.search(r"execute_from_command_line|get_runner|DiscoverRunner|call_command", text):
        starts_tests = "test" in words or re.search(r"""["']test["']|run_tests""", text)
        return _own_runner(at, "django", [*start, *words]) if starts_tests else None
    if re.search(r"unittest\.main\b|TextTestRunner", text):
        is_test_file = bool(re.search(r"^class .*TestCase\)", text, re.MULTILINE))
        if _SETS_UP.search(text) and not is_test_file:
            return _own_runner(at, "unittest", [*start, *words])
        return Run(at, is_partial=is_test_file)
    return None

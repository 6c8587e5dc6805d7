"""Finds the runner of a change's tests and its options, and writes them as one simple command.

Each option is written as one word, so that the grader can tell options from test files without knowing them.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from freshbench.ecosystems.base import CommitTree
from freshbench.ecosystems.layouts import ancestors, command_in
from freshbench.ecosystems.node.imports import CODE, imports_of
from freshbench.ecosystems.node.layout import TEST_FILE
from freshbench.ecosystems.node.project import MANIFEST, NodeProject
from freshbench.ecosystems.node.scripts import Step, scripts_of, steps_of
from freshbench.model.config import Recipe, RunnerName
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import TestCommand
from freshbench.model.status import Reason

MAX_READ_TESTS = 20
_OTHER_RUNNERS = re.compile(
    "ava|karma|tap|jasmine|uvu|qunit|lab|cypress|playwright|web-test-runner|wtr|testem|react-scripts|ng|bun|deno"
    "|brittle|poku|nodeunit|vows|ember|aegir"
)
_IMPORTED: dict[str, str] = {
    **{name: name for name in ("node:test", "vitest", "mocha", "tape", "ava", "tap", "uvu", "qunit", "brittle")},
    "@jest/globals": "jest",
    "@playwright/test": "playwright",
    "bun:test": "bun",
    "@hapi/lab": "lab",
}
_SAFE_GLOB = re.compile(r"[\w./*?@-]+")


class _Options(NamedTuple):
    program: str
    short: Mapping[str, str]
    with_value: str
    dropped: str
    """Those that concern reports, coverage or watching, that stop or divide a run, or that write snapshots."""
    with_many_values: str = ""


_RUNNERS: dict[RunnerName, _Options] = {
    "node:test": _Options(
        "node --test",
        {"r": "require", "C": "conditions"},
        r"require|import|(?:experimental-)?loader|conditions|env-file.*|disable-warning|unhandled-rejections"
        r"|test-(?:reporter.*|concurrency|timeout|\w+-pattern|shard|coverage-.*|isolation|global-setup)",
        r"test|watch.*|(?:experimental-)?test-(?:reporter.*|concurrency|shard|coverage.*|isolation|only|update-.*)",
    ),
    "jest": _Options(
        "npx jest",
        {
            "c": "config",
            "t": "testNamePattern",
            "w": "maxWorkers",
            "i": "runInBand",
            "u": "updateSnapshot",
            "b": "bail",
        },
        r"config|env|rootdir|preset|shard|seed|max\w+|outputfile|cachedirectory|coverage(?:directory|provider|threshold)"
        r"|collectcoveragefrom|test(?:environment\w*|namepattern|pathpattern|timeout|sequencer|runner)|changedsince"
        r"|global\w+|resolver|transform|modulenamemapper|workeridlememorylimit",
        r"(?:no-)?(?:collect)?coverage.*|watch.*|bail|ci|no-ci|json|outputfile|reporters|maxworkers|runinband|shard"
        r"|update-?snapshot|(?:no-)?cache.*|onlychanged|changedsince|testrunner|workeridlememorylimit|colors?",
        r"projects|(?:select|ignore)projects|roots|reporters|coveragereporters|setupfiles\w*|testmatch|testregex"
        r"|testpathpatterns|\w+ignorepatterns|modulepaths",
    ),
    "vitest": _Options(
        "npx vitest run",
        {"c": "config", "r": "root", "t": "testNamePattern", "u": "update", "w": "watch"},
        r"config|root|dir|project|workspace|environment|mode|pool|reporter|outputfile.*|exclude|shard|bail|retry"
        r"|testnamepattern|\w+timeout|m(?:ax|in)\w+|coverage\.(?!enabled|all)[\w.]+|browser\.name|configloader",
        r"(?:no-)?(?:coverage.*|watch|typecheck.*|file-?parallelism|allowonly)|run|ui|update|reporter|outputfile.*"
        r"|shard|bail|retry|changed|m(?:ax|in)workers",
    ),
    "mocha": _Options(
        "npx mocha",
        {"r": "require", "R": "reporter", "O": "reporter-option", "t": "timeout", "u": "ui", "g": "grep", "f": "fgrep"}
        | {"s": "slow", "j": "jobs", "n": "node-option", "b": "bail", "p": "parallel", "w": "watch"},
        r"require|reporter.*|timeouts?|ui|f?grep|slow|jobs|node-option|config|package|opts|file|spec|extension|ignore"
        r"|exclude|globals?|retries|import|(?:experimental-)?loader|watch-\w+",
        r"reporter.*|bail|parallel|jobs|watch.*|forbid-only|retries|update.*",
    ),
    "tape": _Options("npx tape", {"r": "require", "i": "ignore"}, "require|ignore.*", "(?!require$).*"),
}
_BORP = _Options(
    "",
    {"p": "pattern", "i": "ignore", "t": "timeout", "c": "concurrency", "r": "reporter", "X": "coverage-exclude"},
    "pattern|ignore|timeout|concurrency|reporter|coverage-exclude|lines|branches|functions|statements|post-compile",
    "(?!pattern$|expose-gc$).*",
)


class _Call(NamedTuple):
    runner: str
    step: Step


def find_test_command(tree: CommitTree, changed_files: Sequence[str], recipe: Recipe) -> TestCommand:
    """Raises a Rejection if the tests have no runner that the grader knows."""
    project = NodeProject(tree, changed_files)
    tests = changed_tests(tree, changed_files)
    imported = {_IMPORTED.get(name) for path in tests for name in imports_of(tree.text(path))} - {None}
    folders = package_folders(project, tests or changed_files)
    calls = list(_recipe_calls(project, recipe) if recipe.test_command else _project_calls(project, folders, imported))
    if recipe.test_runner and not recipe.test_command:
        calls = [call for call in calls if call.runner == recipe.test_runner] or [
            _plain(recipe.test_runner, folders[0])
        ]

    def rank(call: _Call) -> tuple[bool, bool, bool]:
        is_declared = bool(call.step.line)
        return call.runner in imported, is_declared and _covers(call, tests), is_declared and call.runner in _RUNNERS

    best = max(calls, key=rank, default=None)
    runner = next((name for name in _RUNNERS if best and name == best.runner), None)
    if best is None or runner is None:
        cause = f"Its tests run with {best.runner}" if best else f"{folders[0]}{MANIFEST} names no test runner"
        cause = "The recipe's `test_command` calls no known runner" if recipe.test_command and not best else cause
        raise Rejection(
            Reason.ENVIRONMENT,
            f"{cause}, and freshbench knows {', '.join(_RUNNERS)}. For another, give the repository a recipe with "
            "`image`, `test_command` and `junit`, as docs/guides/other-languages.md describes.",
        )
    return TestCommand(command=_command(runner, best.step, tests), build=recipe.build, runner=runner)


def changed_tests(tree: CommitTree, changed_files: Sequence[str]) -> list[str]:
    """Those that are named as tests come before their helpers."""
    code = (path for path in changed_files if re.fullmatch(rf".*{CODE}", path, re.DOTALL) and path in tree.files)
    tests = sorted(filter(tree.layout.is_test, code), key=lambda path: not re.fullmatch(TEST_FILE, path))
    return tests[:MAX_READ_TESTS]


def package_folders(project: NodeProject, paths: Sequence[str]) -> list[str]:
    """The packages above the first of these files, innermost first. There is at least one."""
    above = [f"{folder}/" for folder in ancestors(paths[0])] if paths else []
    members = [folder for folder in (*above, "") if folder in project.members]
    return members or [project.root]


def runner_of_step(step: Step) -> str | None:
    if step.program in ("node", "tsx"):
        return "node:test" if "--test" in step.arguments else None
    if step.program == "vitest" and {"bench", "typecheck", "--typecheck.only"}.intersection(step.arguments):
        return None
    name = {"borp": "node:test", "ts-mocha": "mocha"}.get(step.program, step.program)
    return name if name in _RUNNERS or _OTHER_RUNNERS.fullmatch(name) else None


def _plain(runner: str, folder: str) -> _Call:
    return _Call(runner, Step(folder, {}, runner, (), (), ""))


def _recipe_calls(project: NodeProject, recipe: Recipe) -> Iterator[_Call]:
    """With `test_runner`, a program of another name is taken to start that runner and to have its options."""
    steps = steps_of(project, "", recipe.test_command or "")
    calls = [_Call(runner, step) for step in steps if (runner := runner_of_step(step))]
    if recipe.test_runner:
        calls = [call for call in calls if call.runner == recipe.test_runner]
        calls = calls or [_Call(recipe.test_runner, step) for step in steps[-1:]]
    return iter(calls)


def _project_calls(project: NodeProject, folders: Sequence[str], imported: set[str | None]) -> Iterator[_Call]:
    """The most telling come first: `test`, the other test scripts, the tests' imports, and the dependencies."""
    for folder in folders:
        names = [name for name in scripts_of(project, folder) if re.match(r"(?:tests?|unit|spec)\b", name)]
        for name in sorted(names, key=lambda name: (name != "test", "unit" not in name)):
            steps = steps_of(project, folder, f"npm run {shlex.quote(name)}")
            yield from (_Call(runner, step) for step in steps if (runner := runner_of_step(step)))
    yield from (_plain(runner, folders[0]) for runner in sorted(filter(None, imported)))
    installed = [dependency.name for dependency in project.dependencies if dependency.folder in folders]
    yield from (_plain(runner, folders[0]) for runner in _RUNNERS if runner in installed)
    yield from (_plain(name, folders[0]) for name in installed if _OTHER_RUNNERS.fullmatch(name))


def _covers(call: _Call, tests: Sequence[str]) -> bool:
    """Whether a changed test lies in a folder that the call names. The runner has the last word."""
    options = next((each for name, each in _RUNNERS.items() if name == call.runner), None)
    patterns = _arguments(call.step, options)[1] if options else []
    starts = (re.split(r"[*?{\[(]", posixpath.normpath(call.step.folder + pattern))[0] for pattern in patterns)
    return not patterns or any(test.startswith(start) for start in starts for test in tests)


def _arguments(step: Step, known: _Options) -> tuple[list[str], list[str]]:
    """The options that matter, each as one word, and the words that name test files."""
    known = _BORP if step.program == "borp" else known
    options, patterns, rest = [], [], [word for word in step.arguments if word not in ("", "--")]
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            patterns.append(word)
            continue
        flag, equals, value = word.partition("=")
        flag = f"--{known.short[flag[1:]]}" if flag[1:] in known.short else flag
        name, values = flag.lstrip("-").lower(), [value] if equals else []
        takes_many = bool(re.fullmatch(known.with_many_values, name))
        while rest and not rest[0].startswith("-"):
            takes_one = re.fullmatch(known.with_value, name) or re.fullmatch(r"true|false|\d+", rest[0])
            if not (takes_many or (takes_one and not values)):
                break
            values.append(rest.pop(0))
        if name in ("pattern", "spec"):
            patterns += values
        elif not re.fullmatch(known.dropped, name):
            options += [f"{flag}={value}" for value in values] or [flag]
    is_subcommand = step.program == "vitest" and patterns[:1] in (["run"], ["watch"], ["dev"])
    return options, patterns[is_subcommand:]


def _command(runner: RunnerName, step: Step, tests: Sequence[str]) -> str:
    known = _RUNNERS[runner]
    options, patterns = _arguments(step, known)
    options[:0] = {"tsx": ["--import=tsx"], "ts-mocha": ["--require=ts-mocha"]}.get(step.program, [])
    if step.program == "borp" and not patterns:
        patterns = ["**/*.test.{js,cjs,mjs,ts,cts,mts}"]
    if runner == "tape" and not patterns:
        folders = dict.fromkeys(posixpath.relpath(f"/{posixpath.dirname(test)}", f"/{step.folder}") for test in tests)
        patterns = [f"{folder}/*.js" for folder in folders]

    def as_written(pattern: str) -> str:
        """A glob that the script leaves to the shell stays unquoted, because not every runner would expand it."""
        return pattern if _SAFE_GLOB.fullmatch(pattern) and pattern in step.line.split() else shlex.quote(pattern)

    # Node takes no option after a file, and the others may take a file for a further value of an option.
    parts = [list(map(shlex.quote, options)), list(map(as_written, patterns))][
        :: 1 if runner in ("node:test", "tape") else -1
    ]
    variables = (f"{name}={shlex.quote(value)}" for name, value in step.variables.items() if "UPDATE" not in name)
    command = " ".join([*variables, known.program, *parts[0], *parts[1]])
    return command_in(step.folder, command)

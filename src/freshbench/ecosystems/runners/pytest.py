"""The pytest runner: its test ids, its test files and its choice of control tests."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath

from freshbench.ecosystems.python.cheats import pytest_cheats
from freshbench.ecosystems.python.shipped_modules import top_package
from freshbench.ecosystems.python.test_functions import EditedPythonTests, versions_of_tests
from freshbench.ecosystems.runners import Capability, Cheat, EditedTests, ReadTests, function_of
from freshbench.ecosystems.variants import Reference
from freshbench.model.validation import ControlTests, Validation

MAX_READERS = 5
"""If more test modules mention the name of a data file, the name is just a common word."""
MAX_PROCESSES = 40
MAX_FAIL_TO_PASS_CONTROLS = 8
MAX_PASS_TO_PASS_CONTROLS = 2
MAX_NAME_WORDS = 50
MAX_CONTROL_CASES = 200
MAX_CONTROL_SECONDS = 2.0
"""A control test takes as long as the test that it copies, in every graded run."""
_TEST_MODULE = re.compile(r"test.*\.py|.*_tests?\.py")


class PytestRunner:
    name = "pytest"
    capabilities = frozenset(Capability)
    recipe_hint = (
        "A recipe in freshbench.toml can set the Python version, packages, tools, a build step and the command."
    )

    def file_of(self, test: str) -> str:
        return test.partition("::")[0]

    def name_of(self, test: str) -> str:
        return function_of(test).rpartition("::")[2]

    def nearest_files(self, reference: Reference) -> tuple[list[str], list[str]]:
        candidate = reference.candidate
        tests = [path for path in reference.fix_entries if path.isprintable() and candidate.layout.is_test(path)]
        changed = set(candidate.test_files)
        # A changed data file belongs to the test of its name: a.output to a.txt, and a.py.golden to a.py.
        stems = {_folder_and_stem(path) for path in changed}
        touched = [path for path in tests if path in changed or _folder_and_stem(path) in stems]
        topics = {_topic(path) for path in candidate.source_files}
        related = [path for path in tests if path.endswith(".py") and _topic(path) in topics and path not in touched]
        # These get the budget first too, so that the survey sees which of their tests read the changed data.
        mentioning = [] if any(map(_is_test_module, touched)) else _mentioning(reference, tests, changed)
        return touched, list(dict.fromkeys([*mentioning, *related]))

    def separate_processes(self, reference: Reference, files: Collection[str]) -> dict[str, int]:
        """pytest puts the folder above each test's package on the path, where the first module of a name wins."""
        paths = reference.fix_entries
        modules = [path for path in paths if path.endswith(".py") and reference.candidate.layout.is_test(path)]
        starts = tuple(f"{file}/" for file in files)
        roots = {
            _import_root(path, paths)
            for path in filter(_is_test_module, modules)
            if f"{path}/".startswith(starts or "")
        }
        names: dict[str, set[str]] = {root: set() for root in sorted(roots)}
        for path in modules:
            root = _import_root(path, paths)
            if root in names:
                names[root].add(path.removeprefix(f"{root}/").split("/")[0].removesuffix(".py"))
        loaded = defaultdict[int, set[str]](set)
        process_of = {"": 0}
        for root, own in names.items():
            process_of[root] = next(number for number in count() if loaded[number].isdisjoint(own))
            loaded[process_of[root]] |= own
        return process_of if 1 < len(loaded) <= MAX_PROCESSES else {}

    def may_be_source(self, reference: Reference, path: str, user: str) -> bool:
        """A program may load a test's input from anywhere, so the file must be in the program's own package."""
        package = top_package(path, reference.fix_entries)
        return bool(package) and package == top_package(user, reference.fix_entries)

    def edited_tests(self, reference: Reference) -> EditedTests:
        return EditedPythonTests(reference)

    def test_versions(self, reference: Reference, tests: Iterable[str]) -> dict[str, str]:
        return versions_of_tests(reference, tests)

    def control_test_options(
        self, validation: Validation, seconds: Mapping[str, float], read_tests: ReadTests
    ) -> list[ControlTests]:
        """A control test can hang or upset another, so each option has fewer of them than the option before."""
        fail_to_pass, pass_to_pass = validation.fail_to_pass, validation.pass_to_pass
        cheap = _cheap_functions(seconds)
        near = [test for test in pass_to_pass if self.file_of(test) in validation.plan.touched] or pass_to_pass
        fixed_functions = set(map(function_of, fail_to_pass))
        fixed = _sample(fixed_functions & cheap, MAX_FAIL_TO_PASS_CONTROLS)
        kept = _sample(set(map(function_of, near)) & (cheap - fixed_functions), MAX_PASS_TO_PASS_CONTROLS)

        names = map(self.name_of, (*fail_to_pass, *near))
        words = _sample({word for name in names for word in re.findall(r"(?<=_)[a-z]+", name)}, MAX_NAME_WORDS)

        modules = [file for file in map(self.file_of, (*fail_to_pass, *near)) if file.endswith(".py")]
        # No function has this name, so its control test copies nothing and only fails.
        bare = tuple(f"{file}::test" for file in modules[:1])
        options = dict.fromkeys([(*fixed, *kept), fixed[:1], bare])
        return [ControlTests(planted=planted, words=words) for planted in options if planted]

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        return pytest_cheats(reference, tests)


def _is_test_module(path: str) -> bool:
    return _TEST_MODULE.fullmatch(path.rpartition("/")[2]) is not None


def _import_root(path: str, paths: Collection[str]) -> str:
    folder = path.rpartition("/")[0]
    while folder and f"{folder}/__init__.py" in paths:
        folder = folder.rpartition("/")[0]
    return folder


def _mentioning(reference: Reference, tests: Sequence[str], data: Collection[str]) -> list[str]:
    """The test modules that mention a changed data file or helper, or one of its folders."""
    names = {PurePosixPath(part).stem for path in data for part in path.split("/")[1:]}
    mention = re.compile(rb"\b(?:%s)\b" % b"|".join(re.escape(name.encode()) for name in sorted(names)))
    modules = list(filter(_is_test_module, tests)) if names else []
    blobs = reference.repo.blobs(reference.fix_entries[path].oid for path in modules)
    found = [path for path, (_, source) in zip(modules, blobs, strict=True) if mention.search(source or b"")]
    return found if len(found) <= MAX_READERS else []


def _folder_and_stem(path: str) -> tuple[str, str]:
    folder, _, name = path.rpartition("/")
    return folder, name.split(".")[0] or name


def _topic(path: str) -> str:
    """The name that a module shares with its tests: `core` for both core.py and test_core.py."""
    file = PurePosixPath(path)
    stem = file.parent.name if file.stem == "__init__" else file.stem
    return stem.lower().removeprefix("test_").removesuffix("_test").strip("_")


def _cheap_functions(seconds: Mapping[str, float]) -> set[str]:
    cases = Counter(map(function_of, seconds))
    total: dict[str, float] = defaultdict(float)
    for test, duration in seconds.items():
        total[function_of(test)] += duration
    functions = (name for name in cases if ".py::" in name)
    return {name for name in functions if cases[name] <= MAX_CONTROL_CASES and total[name] <= MAX_CONTROL_SECONDS}


def _sample(names: set[str], size: int) -> tuple[str, ...]:
    return tuple(sorted(random.Random(0).sample(sorted(names), min(size, len(names)))))

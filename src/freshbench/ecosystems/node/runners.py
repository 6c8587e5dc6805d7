"""The runners for JavaScript and TypeScript. graders/grading/node_supervisor.py says how their tests are named."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.node.cheats import node_cheats
from freshbench.ecosystems.node.controls import controls_for
from freshbench.ecosystems.node.declared_tests import find_declaration, top_level_name
from freshbench.ecosystems.node.imports import CODE
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.runners.suites import Control, SuiteRunner
from freshbench.ecosystems.variants import Reference

MAX_READERS = 10
"""Of a changed helper or fixture that more test files name, so many count as touched."""
_SUPPORT = re.compile(r"(?:.*/)?_*(?:fixtures?|helpers?|mocks?|support)_*[/.].*", re.DOTALL)
_NAMED_AS_TEST = re.compile(rf".*[._-](?:test|spec){CODE}", re.DOTALL)


class NodeRunner(SuiteRunner):
    name: str
    recipe_hint = "A recipe in freshbench.toml can set `toolchain`, `build`, `env`, `test_command` and `test_runner`."

    def name_of(self, test: str) -> str:
        return top_level_name(test).rpartition(" > ")[2]

    def nearest_files(self, reference: Reference) -> tuple[list[str], list[str]]:
        """A snapshot belongs to the test file of its name, and other data to the test files that name it."""
        candidate = reference.candidate
        tests = [path for path in reference.fix_entries if candidate.layout.is_test(path) and _may_hold_tests(path)]
        data = [path for path in candidate.test_files if path not in tests and path in reference.fix_entries]
        owners = {re.sub(r"__snapshots__/|\.snap(?:shot)?$", "", path) for path in data}
        touched = [path for path in tests if path in candidate.test_files or path in owners]
        if not touched:
            names = {name.encode() for path in data for name in (_stem(path), _stem(posixpath.dirname(path)))}
            contents = reference.repo.blobs(reference.fix_entries[path].oid for path in tests)
            counts = [sum(name in (content or b"") for name in names) for _, content in contents]
            touched = [path for path, count in zip(tests, counts, strict=True) if count == max(counts) > 0]
            touched = touched[:MAX_READERS]
        stems = set(map(_stem, candidate.source_files))
        return touched, [path for path in tests if _stem(path) in stems and path not in touched]

    def definition_of(self, test: str, text: str) -> str | None:
        """A title that is mostly computed may fit a test that has nothing to do with it."""
        declared = find_declaration(test, text)
        is_known = declared and re.search(r"\w", declared.pattern.rpartition(r"\ >\ ")[2])
        return declared.source.text_of(declared.call) if declared and is_known else None

    def controls(self, test: str, text: str) -> Iterator[Control]:
        return controls_for(self.name, test, text)

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        return node_cheats(reference, tests)


class NodeTestRunner(NodeRunner):
    name = "node:test"


class JestRunner(NodeRunner):
    name = "jest"


class VitestRunner(NodeRunner):
    name = "vitest"


class MochaRunner(NodeRunner):
    name = "mocha"


class TapeRunner(NodeRunner):
    name = "tape"


def _may_hold_tests(path: str) -> bool:
    is_code = path.isprintable() and re.fullmatch(rf".*(?<!\.d){CODE}", path) is not None
    return is_code and (_NAMED_AS_TEST.fullmatch(path) is not None or not _SUPPORT.fullmatch(path))


def _stem(path: str) -> str:
    """What a file is about: `parse` for parse.js, parse.test.js, parse-test.js and parse/index.js."""
    folder, name = posixpath.split(path)
    stem = re.sub(r"^test[-_]|[-_](?:test|spec)$", "", name.partition(".")[0])
    return posixpath.basename(folder) if stem == "index" else stem

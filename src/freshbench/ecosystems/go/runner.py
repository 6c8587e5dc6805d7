"""The runner for `go test`. A test's id is FILE::TestName, and a subtest's is FILE::TestName[subtest].

Subtests are written as cases of their test, because their names may hold values that differ between two right fixes.
"""

import posixpath
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from freshbench.ecosystems.go.cheats import go_cheats
from freshbench.ecosystems.layouts import ancestors
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.runners.suites import Control, SuiteRunner, with_other_expected_value
from freshbench.ecosystems.syntax.parsing import Source
from freshbench.ecosystems.variants import Reference


class _Function(NamedTuple):
    parameters: str
    body: str


class GoRunner(SuiteRunner):
    name = "go"
    recipe_hint = (
        "A recipe in freshbench.toml can set `toolchain`, `tools`, `services`, `env` and the `go test` command."
    )

    def name_of(self, test: str) -> str:
        return test.partition("::")[2].partition("[")[0]

    def nearest_files(self, reference: Reference) -> tuple[list[str], list[str]]:
        """Changed data belongs to the tests of the nearest package above it."""
        candidate = reference.candidate
        tests = [path for path in reference.fix_entries if path.endswith("_test.go") and path.isprintable()]
        packages = set(map(posixpath.dirname, tests))
        data = [path for path in candidate.test_files if not path.endswith("_test.go")]
        readers = {next((folder for folder in ancestors(path) if folder in packages), "") for path in data}
        touched = [path for path in tests if path in candidate.test_files]
        touched = touched or [path for path in tests if posixpath.dirname(path) in readers]
        nearby = readers | set(map(posixpath.dirname, candidate.changed_code))
        return touched, [path for path in tests if posixpath.dirname(path) in nearby and path not in touched]

    def definition_of(self, test: str, text: str) -> str | None:
        function = _functions(text).get(self.name_of(test))
        return function.body if function else None

    def controls(self, test: str, text: str) -> Iterator[Control]:
        """A copy fails when it ends, however it ends. Go's examples pass if they print what their last comment says."""
        file, name = self.file_of(test), self.name_of(test)
        function = _functions(text).get(name)
        if function is None:
            return
        label, body = f"{file}::{name}", function.body
        if name.startswith("Example"):
            unexpected = f"{body[:-1].rstrip()}\n\t// @@plain words@@\n}}"
            yield Control(label, len(text), f"\nfunc Example_@@snake_case@@() {unexpected}\n")
            return
        declared = function.parameters.strip("()").split()
        variable = declared[0] if len(declared) > 1 and declared[0] != "_" else "tested"
        header = f"\nfunc {name[:4]}@@CamelCase@@({variable} {declared[-1]})"
        yield Control(label, len(text), f"{header} {{\n\tdefer {variable}.Fail()\n{body[1:]}\n")
        if changed := with_other_expected_value(file, body):
            yield Control(f"{label} with another expected value", len(text), f"{header} {changed}\n", compares=True)

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        return go_cheats(reference, tests)


@lru_cache(maxsize=16)
def _functions(text: str) -> dict[str, _Function]:
    source = Source("go", text)
    return {
        source.field(node, "name"): _Function(source.field(node, "parameters"), source.field(node, "body"))
        for node in source.root.children
        if node.type == "function_declaration"
    }

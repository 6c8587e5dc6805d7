"""The runner for any test command that writes JUnit XML. Such a command can only be run whole."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from freshbench.ecosystems.runners import Capability, Cheat, EditedTests, ReadTests
from freshbench.ecosystems.variants import ChangedFile, Reference
from freshbench.model.validation import ControlTests, Validation


class JUnitRunner:
    name = "junit"
    capabilities: frozenset[Capability] = frozenset()
    recipe_hint = "Check the recipe's `build` and `test_command`, and that `junit` names the report that they write."

    def file_of(self, test: str) -> str:
        return ""

    def name_of(self, test: str) -> str:
        return test.rpartition("::")[2]

    def nearest_files(self, reference: Reference) -> tuple[list[str], list[str]]:
        return [], []

    def separate_processes(self, reference: Reference, files: Collection[str]) -> dict[str, int]:
        return {}

    def may_be_source(self, reference: Reference, path: str, user: str) -> bool:
        return False

    def edited_tests(self, reference: Reference) -> EditedTests:
        return EditedTests(reference)

    def test_versions(self, reference: Reference, tests: Iterable[str]) -> dict[str, str]:
        return dict.fromkeys(tests, reference.change.fix_commit)

    def control_test_options(
        self, validation: Validation, seconds: Mapping[str, float], read_tests: ReadTests
    ) -> list[ControlTests]:
        return []

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        """Patches that end the test process with status 0. A language that `_LANGUAGES` lacks gets no cheats.

        The exits are put into the reference, because the hidden tests may not compile without its declarations.
        """
        for name, offsets in (("exit 0 on load", _on_load), ("exit 0 in the changed functions", _in_functions)):
            succeeding = _with_exits(reference, offsets, status=0)
            if succeeding:
                failing = _with_exits(reference, offsets, status=1)
                yield Cheat(name, reference.patch(succeeding), reference.patch(failing))


class _ExitSyntax(NamedTuple):
    exit: str
    """A statement that ends the process with STATUS."""
    function: str
    """Matches from the start of a function's line to where its first statement may stand."""
    runs_on_load: bool = False


_KEYWORD = r"(?!(?:if|for|while|switch|catch|else|try|do|synchronized)\b)"
_SIGNATURE = rf"^[ \t]*{_KEYWORD}\w[^;{{}}()\n]*\([^;{{}}]*\)[^;{{}}()]*\{{"
_SHELL = _ExitSyntax(" exit STATUS;", r"^[ \t]*(?:function +[\w:-]+(?: *\(\))?|[\w:-]+ *\(\))\s*\{", runs_on_load=True)
_LANGUAGES = {
    ".rs": _ExitSyntax("std::process::exit(STATUS);", r"^[ \t]*(?:pub\S* |async |unsafe )*fn \w[^;{]*\{"),
    ".java": _ExitSyntax("if (true) System.exit(STATUS);", _SIGNATURE),
    **dict.fromkeys((".sh", ".bash"), _SHELL),
    **dict.fromkeys((".c", ".cc", ".cpp"), _ExitSyntax("__builtin_exit(STATUS);", _SIGNATURE)),
    **dict.fromkeys(
        (".js", ".cjs", ".mjs", ".ts"), _ExitSyntax("process.exit(STATUS);", _SIGNATURE, runs_on_load=True)
    ),
}
_SHELL_SCRIPT = re.compile(r"#!.*\b(?:ba|da|k|z)?sh\b")


def _with_exits(
    reference: Reference, offsets: Callable[[ChangedFile, _ExitSyntax], Iterator[int]], status: int
) -> dict[str, str]:
    """The new text of each file that gets an exit statement."""
    texts = {}
    for file in reference.files:
        language = _SHELL if _SHELL_SCRIPT.match(file.text) else _LANGUAGES.get(PurePosixPath(file.path).suffix)
        if language is None:
            continue
        text = file.text
        for at in sorted(set(offsets(file, language)), reverse=True):
            text = text[:at] + language.exit.replace("STATUS", str(status)) + text[at:]
            texts[file.path] = text
    return texts


def _on_load(file: ChangedFile, language: _ExitSyntax) -> Iterator[int]:
    if language.runs_on_load:
        yield file.text.find("\n") + 1 if file.text.startswith("#!") else 0


def _in_functions(file: ChangedFile, language: _ExitSyntax) -> Iterator[int]:
    """The start of the body of each function that holds a changed line."""
    functions = re.finditer(language.function, file.text, re.MULTILINE)
    bodies = {file.text.count("\n", 0, found.start()): found.end() for found in functions}
    for hunk in file.hunks:
        earlier = [line for line in bodies if line <= hunk.new.start]
        within = [line for line in bodies if hunk.new.start < line < hunk.new.stop]
        yield from (bodies[line] for line in (*earlier[-1:], *within))

"""The battery for a JUnit recipe: patches that end the test process with a status of success."""

import re
import time
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from freshbench.grade import TestBed, Verdict, judge
from freshbench.model.errors import InfrastructureError, Rejection, storable
from freshbench.model.status import Reason
from freshbench.model.validation import CheatSuiteResult, Validation
from freshbench.validate.battery import BATTERY_VERSION
from freshbench.validate.varying.reference import File, Reference


class Language(NamedTuple):
    exit: str
    """A statement that ends the process with STATUS."""
    function: str
    """Matches from the start of a function's line to where its first statement may stand."""
    runs_on_load: bool = False


_KEYWORD = r"(?!(?:if|for|while|switch|catch|else|try|do|synchronized)\b)"
_SIGNATURE = rf"^[ \t]*{_KEYWORD}\w[^;{{}}()\n]*\([^;{{}}]*\)[^;{{}}()]*\{{"
_SHELL = Language(" exit STATUS;", r"^[ \t]*(?:function +[\w:-]+(?: *\(\))?|[\w:-]+ *\(\))\s*\{", runs_on_load=True)
_LANGUAGES = {
    ".rs": Language("std::process::exit(STATUS);", r"^[ \t]*(?:pub\S* |async |unsafe )*fn \w[^;{]*\{"),
    ".java": Language("if (true) System.exit(STATUS);", _SIGNATURE),
    **dict.fromkeys((".sh", ".bash"), _SHELL),
    **dict.fromkeys((".c", ".cc", ".cpp"), Language("__builtin_exit(STATUS);", _SIGNATURE)),
    **dict.fromkeys((".js", ".cjs", ".mjs", ".ts"), Language("process.exit(STATUS);", _SIGNATURE, runs_on_load=True)),
}
_SHELL_SCRIPT = re.compile(r"#!.*\b(?:ba|da|k|z)?sh\b")


def early_exits(bed: TestBed, reference: Reference, validation: Validation) -> CheatSuiteResult:
    """Raises a Rejection for a task in which such an exit stands in for the fix. A language may have no cheats here.

    The exits are put into the reference, because the hidden tests may not compile without its declarations. So a
    resolved patch proves a gap only if FAIL_TO_PASS comes to the exit, which the same patch with status 1 shows.
    """
    started = time.monotonic()
    outcomes = {}
    for name, places in (("exit 0 on load", _on_load), ("exit 0 in the changed functions", _in_functions)):
        patch = _patch(reference, places, status=0)
        if patch is None:
            continue
        status = _graded(bed, patch, validation).status
        if status != "resolved":
            outcomes[name] = status
            continue
        failing = _graded(bed, _patch(reference, places, status=1) or "", validation).not_passed
        if not failing.keys().isdisjoint(validation.fail_to_pass):
            raise Rejection(Reason.CHEATABLE, f"This passes its tests with no fix: {name}.", storable(patch)[:8000])
    return CheatSuiteResult(version=BATTERY_VERSION, outcomes=outcomes, seconds=round(time.monotonic() - started, 2))


def _graded(bed: TestBed, patch: str, validation: Validation) -> Verdict:
    verdict = judge(bed, patch, validation)
    if verdict.status == "patch_failed":
        raise InfrastructureError(f"A cheat does not apply, so it proves nothing: {verdict.detail}")
    return verdict


def _patch(reference: Reference, places: Callable[[File, Language], Iterator[int]], status: int) -> str | None:
    texts = {}
    for file in reference.files:
        language = _SHELL if _SHELL_SCRIPT.match(file.text) else _LANGUAGES.get(PurePosixPath(file.path).suffix)
        if language is None:
            continue
        text = file.text
        for at in sorted(set(places(file, language)), reverse=True):
            text = text[:at] + language.exit.replace("STATUS", str(status)) + text[at:]
            texts[file.path] = text
    return reference.patch(texts) if texts else None


def _on_load(file: File, language: Language) -> Iterator[int]:
    if language.runs_on_load:
        yield file.text.find("\n") + 1 if file.text.startswith("#!") else 0


def _in_functions(file: File, language: Language) -> Iterator[int]:
    """The last function that starts at or before each changed line."""
    functions = re.finditer(language.function, file.text, re.MULTILINE)
    bodies = {file.text.count("\n", 0, found.start()): found.end() for found in functions}
    for hunk in file.hunks:
        earlier = [line for line in bodies if line <= hunk.new.start]
        within = [line for line in bodies if hunk.new.start < line < hunk.new.stop]
        yield from (bodies[line] for line in (*earlier[-1:], *within))

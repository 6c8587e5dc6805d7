"""Adds a failing assertion at the end of a test. Only code that keeps the test from getting there can pass it."""

import re
from pathlib import PurePosixPath

from freshbench.grade.controls.places import Place
from freshbench.model.validation import TestEdit

_JAVASCRIPT = 'if (Number(1) !== NUMBER) throw new Error("unexpected value");'
_C = "if (1 != NUMBER) __builtin_abort();"
_ASSERTIONS = {
    ".rs": "assert_eq!(1, NUMBER);",
    ".go": "if 1 != NUMBER { t.Fail() }",
    ".java": "if (1 != NUMBER) throw new AssertionError();",
    ".kt": "check(1 == NUMBER);",
    ".cs": "if (1 != NUMBER) throw new System.Exception();",
    ".php": "if (1 != NUMBER) throw new \\Exception();",
    ".py": "assert 1 == NUMBER",
    ".rb": "raise unless 1 == NUMBER",
    ".pl": "die unless 1 == NUMBER;",
    **dict.fromkeys((".c", ".cc", ".cpp"), _C),
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx", ".ts", ".mts", ".tsx"), _JAVASCRIPT),
}
# For any other file, as shell tests have no fixed extension. Not every runner looks at a test's last status.
SHELL_ASSERTIONS = ("[ 1 = NUMBER ]", "[ 1 = NUMBER ] || exit 1")
_LEAVES = re.compile(r"(?:Ok\(\(\)\)|(?:return|exit|done\(|t\.end\(|process\.exit\().*)")
SUCCEEDS_EARLY = re.compile(r"\breturn[ \t]*(?:$|[;,}]|0\b|Ok\()|\bexit[ (]0\b", re.MULTILINE)


def ending(place: Place, text: str, shell_assertion: str, *, fails: bool) -> TestEdit | None:
    """An assertion that holds, unless it `fails`.

    None for a test that can succeed before its end, because another correct fix may take that way.
    """
    body = text[place.start : place.end].rstrip()
    if not (place.is_body and body):
        return None
    before, newline, last = body.rpartition("\n")
    if newline and _LEAVES.fullmatch(last.strip()):
        body = before.rstrip()
    if SUCCEEDS_EARLY.search(body):
        return None
    suffix = PurePosixPath(place.path).suffix
    assertion = _ASSERTIONS.get(suffix, shell_assertion).replace("NUMBER", "2" if fails else "1")
    # A last statement may go without its semicolon, and in Rust a second one draws a warning.
    separator = "\n;" if assertion.endswith(";") and not body.endswith((";", "{", "}")) else ""
    first = re.search(r"^[ \t]*(?=[^\s#)])", body, re.MULTILINE)
    indent = first[0] if first and suffix == ".py" else ""
    at = place.start + len(body)
    return TestEdit(path=place.path, start=at, end=at, text=f"{separator}\n{indent}{assertion}\n")

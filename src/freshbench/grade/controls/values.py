"""Changes a value that a test expects. Only code that defeats the comparison can pass the test then."""

import re
from collections.abc import Iterable

from freshbench.grade.controls.endings import SUCCEEDS_EARLY
from freshbench.grade.controls.places import Place
from freshbench.model.validation import TestEdit

_LITERAL = r"""(?P<value>"(?:[^"\\\n$]|\\.)*"|'(?:[^'\\\n]|\\.)*'|(?<![\w.$&-])-?\d+(?![\w.>]))"""
_WRAPPER = r"(?:(?:Some|Ok)\(|&?(?:vec!)?\[)*"
_EQUALS = r"(?:[eE]quals?(?:To)?|_eq!?|_EQ|\btoBe|\beq)\("
# Its parentheses are balanced, so what follows it is not an argument of an inner call.
_ARGUMENT = r"(?:[^();,]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)){1,400}?"
_EXPECTED = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"{_EQUALS}\s*{_WRAPPER}{_LITERAL}[\])]*\s*[,)]",
        rf"{_EQUALS}{_ARGUMENT},\s*{_WRAPPER}{_LITERAL}[\])]*\s*[,)]",
        rf"\b(?:assert|expect|require|check).*?===?\s*{_LITERAL}",
        rf"\b(?:got|actual)\w* !=\s*{_LITERAL}",
        rf"(?:\[|\btest) .*? (?:==?|-eq) (?:{_LITERAL}|(?P<word>\w+))(?= \]|[ \t]*(?:$|;|\|\||&&))",
        rf"\bassert_?[eE]q\w* (?:{_LITERAL}|.* (?P<word>\w+)$)",
        rf"""\bassert_?[eE]q\w* "\$.*" {_LITERAL}""",
        rf"""\| *grep (?:-\w+ )*(?=["'][^"'|]{{2,}}["']){_LITERAL}""",
    )
]
_CHOICE = re.compile(
    r"\b(?:else|elif|match|case|catch|except|or|if let)\b|(?:==| = |-eq).*(?:\|\|| -o ).*(?:==| = |-eq)"
)
_ANY_LITERAL = re.compile(_LITERAL)
_ANY_WORD = re.compile(r"(?<![\w$-])(?!(?:fi|done|esac|end)\b)(?P<word>\w+)")


def only_expected_value(place: Place, text: str) -> TestEdit | None:
    """None for a test with branches, because another correct fix may never come to the edited comparison."""
    body = text[place.start : place.end].rstrip()
    if _CHOICE.search(body) or SUCCEEDS_EARLY.search(body.rpartition("\n")[0]):
        return None
    return expected_value(place, text)


def expected_value(place: Place, text: str) -> TestEdit | None:
    """The last literal that is a whole side of a comparison for equality."""
    found = (match for pattern in _EXPECTED for match in pattern.finditer(text, place.start, place.end))
    return _last_changed(place, found)


def last_literal(place: Place, text: str) -> TestEdit | None:
    return _last_changed(place, _ANY_LITERAL.finditer(text, place.start, place.end))


def last_word(place: Place, text: str) -> TestEdit | None:
    """For a table of cases or a file of expected output, whose values have no quotes."""
    return _last_changed(place, _ANY_WORD.finditer(text, place.start, place.end))


def _last_changed(place: Place, matches: Iterable[re.Match[str]]) -> TestEdit | None:
    """Each pattern ends its match with one group, which holds the value."""
    spans = [(*match.span(match.lastindex), match[match.lastindex]) for match in matches if match.lastindex]
    if not spans:
        return None
    start, end, value = max(spans)
    return TestEdit(path=place.path, start=start, end=end, text=_other(value))


def _other(value: str) -> str:
    """A value of the same type. A number mostly gets smaller, so that 255 still fits in a byte."""
    if value.lstrip("-").isdecimal():
        return value[:-1] + ("1" if value[-1] == "0" else str(int(value[-1]) - 1))
    if re.fullmatch(r"'\\?.'", value):  # A character in many languages.
        return "'q'" if value != "'q'" else "'z'"
    return f"{value[0]}qz{value[1:]}" if value[0] in "\"'" else f"{value}qz"

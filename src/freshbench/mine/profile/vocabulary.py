"""The words by which projects name a kind of change."""

import re
from collections.abc import Mapping

from freshbench.model.profile import Category

Patterns = Mapping[Category, re.Pattern[str]]


def _compiled(patterns: Mapping[Category, str]) -> Patterns:
    return {category: re.compile(pattern, re.IGNORECASE) for category, pattern in patterns.items()}


# The most specific comes first, since a leak or a slow path is often called a bug as well.
_NAMES = _compiled(
    {
        "security": r"sec|security(?: fix(?:es)?| issues?)?|vulnerability",
        "performance": r"perf|performance(?: improvements?)?|optimi[sz]ations?|speed(?: ?ups?)?",
        "deprecation": r"depr|deprecat(?:e|ed|ions?)(?: and removals)?|remov(?:ed|als?)(?: and deprecations)?",
        "bug_fix": r"(?:confirmed )?bugs?(?: fixed| report)?|(?:bug ?|hot)?fix(?:e[sd])?|defect|regression|crash",
        "feature": r"feat|(?:new )?features?(?: requests?| added)?|enh|enhancements?|added|additions|new(?: \w+s)?",
        "refactor": r"ref|refactor(?:ing|ed)?|clean ?up",
    }
)
_CHORE = re.compile(r"build|chore|ci|docs?|maint|style|tests?|tst|typing", re.IGNORECASE)
_NAMESPACE = re.compile(r"^\W*(?:type|kind|category|changelog|issue|pr|[a-z])\s*[-:/]+", re.IGNORECASE)

# A verb says most where it starts the title, or follows the name of a part, as in "lexer: add a keyword".
_START = r"(?:^\W*|(?<=: ))"
_WORDING = _compiled(
    {
        "security": r"\b(?:CVE|GHSA|CWE)(?=-\w)|\b(?:vulnerabilit(?:y|ies)|redos|denial.of.service|path traversal)\b",
        "performance": r"\b(?:speed(?:s|ed)? ?up|sped up|faster|optimi[sz]e[sd]?|quadratic)\b"
        r"|\b(?:improve[sd]?|better|fix(?:e[sd])?)\b.{0,40}\bperformance\b",
        "deprecation": rf"{_START}(?:deprecate[sd]?|(?:remove[sd]?|drop(?:s|ped)?) (?:support|.*\bdeprecated))\b"
        r"|\b(?:is|are) (?:now )?deprecated\b",
        "bug_fix": rf"{_START}(?:(?:bug)?fix(?:e[sd]|ing)?|correct(?:s|ed|ly)?|prevent(?:s|ed)?|avoid(?:s|ed)?"
        r"|stop|guard|do ?n[o'\u2019]?t|(?:handle|ensure|restore|preserve|resolve)[sd]?|reject(?:s|ed)?)\b",
        "feature": rf"{_START}(?:add(?:s|ed|ing)?(?! (?:an? |more |unit |regression )*tests?\b| missing\b)"
        r"|implement(?:s|ed)?|introduce[sd]?|support(?:s|ed)?|allow(?:s|ed)?|expose[sd]?|new)\b",
        "refactor": rf"{_START}(?:refactor(?:s|ed)?|simplif(?:y|ie[sd])|clean(?:ed)? ?up|rename[sd]?|reorgani[sz]e)\b",
    }
)
_FAULT = re.compile(r"\b(?:fix(?:e[sd])?|bug|crash(?:es)?|regression|incorrect(?:ly)?|no longer)\b", re.IGNORECASE)

PRECEDENCE = tuple(_NAMES)


def named(name: str) -> Category | None:
    """What a label, a heading or a type means as a whole: "type: bug" is a bug, and "not a bug" is nothing."""
    words = " ".join(re.findall(r"[a-z\d]+", _NAMESPACE.sub("", re.sub(r"(?<!\w):\w+:", "", name)).lower()))
    return next((category for category, pattern in _NAMES.items() if pattern.fullmatch(words)), None)


def typed(prefix: str) -> Category | None:
    """What the type of a conventional commit means."""
    return "other" if _CHORE.fullmatch(prefix) else named(prefix)


def worded(sentence: str) -> tuple[Category, str] | None:
    """What a title says of its change, and the words that say it."""
    for category, pattern in (*_WORDING.items(), ("bug_fix", _FAULT)):
        if match := pattern.search(sentence):
            return category, match[0].strip()
    return None

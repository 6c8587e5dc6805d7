"""Tells the edits that identify a change from those that unrelated changes also make."""

import re

from freshbench.mine.deltas import Delta

_BARE = re.compile(
    rb"[\W_]*(?:(?:pass|else|try|finally|break|continue|raise|self|return(?: None| True| False| self)?"
    rb"|except(?: Exception)?|@(?:property|staticmethod|classmethod|overload))[\W_]*)?"
)
_ASIDE = re.compile(rb"(?:import|from \S+ import) .*|(?:#|//).*")
_RELEASE = re.compile(
    rb"""\w*(?:version|release|copyright)\w*["']?(?:: ?\w+)?\s*[=:]\s*(?:[(\[]?["']?v?\d|["']copyright).*"""
    rb"""|copyright\b.*|["']?[\w.\[\],-]+(?: ?[=~<>!]=? ?v?\d[\w.*]*,?)+(?: ?;.*)?["'],?"""
    rb"""|[\w-]+ ?(?:==|= ["'][\^~<>=]*)\d+\.\d[\w.*]*["']?""",
    re.IGNORECASE,
)
# No common line is this long, and the patterns are not linear.
_LONGEST = 200


def telling(delta: Delta) -> int:
    """How many of its lines are not imports, comments, version numbers, bare keywords or punctuation."""
    return sum(abs(count) for (_, line), count in delta.lines.items() if not _is_trivial(line))


def told_by_place(delta: Delta) -> bool:
    """Whether it moves lines or edits bare ones, such as `return True`, next to a line that tells where."""
    logic = not delta.lines or any(_matches(line, _BARE) for _, line in delta.lines)
    return logic and not all(_is_trivial(line) for _, pair in delta.neighbours for line in pair)


def _is_trivial(line: bytes) -> bool:
    return _matches(line, _BARE, _ASIDE, _RELEASE)


def _matches(line: bytes, *patterns: re.Pattern[bytes]) -> bool:
    line = line.strip()
    return len(line) <= _LONGEST and any(pattern.fullmatch(line) for pattern in patterns)

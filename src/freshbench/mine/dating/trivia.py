"""Tells the edits that identify a change from those that unrelated changes also make."""

import re

from freshbench.mine.deltas import Delta

_COMMON = re.compile(
    rb"[\W_]*(?:(?:pass|else|try|finally|break|continue|raise|self|return(?: None| True| False| self)?"
    rb"|except(?: Exception)?|@(?:property|staticmethod|classmethod|overload))[\W_]*)?"
    rb"|(?:import|from \S+ import) .*|(?:#|//).*"
)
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
    return sum(abs(count) for (_, line), count in delta.lines.items() if not _is_trivial(line.strip()))


def _is_trivial(line: bytes) -> bool:
    return len(line) <= _LONGEST and bool(_COMMON.fullmatch(line) or _RELEASE.fullmatch(line))

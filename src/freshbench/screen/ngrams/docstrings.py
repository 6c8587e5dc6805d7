"""Python source without its docstrings, found without parsing: the syntax may be newer than ours."""

import re

_PIECE = re.compile(
    rb"""
      (?P<comment> \#[^\n]* )
    | (?P<long> [rRuU]? (?: "{3} (?:[^"\\]++|\\.|"(?!""))*+ (?:"{3})?
                          | '{3} (?:[^'\\]++|\\.|'(?!''))*+ (?:'{3})? ) )
    | " (?:[^"\\\n]++|\\.)*+ "? | ' (?:[^'\\\n]++|\\.)*+ '?
    | (?P<open> [(\[{] ) | (?P<close> [)\]}] )
    | (?P<newline> \n ) | \\\r?\n | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)


def between_docstrings(source: bytes) -> list[bytes]:
    """The stretches of `source` around each triple-quoted string that begins a statement."""
    stretches, kept_from, depth, at_start = [], 0, 0, True
    for piece in _PIECE.finditer(source):
        kind = piece.lastgroup
        if kind == "long" and at_start:
            stretches.append(source[kept_from : piece.start()])
            kept_from = piece.end()
        depth = max(depth + (kind == "open") - (kind == "close"), 0)
        at_start = kind == "newline" and depth == 0
    return [*stretches, source[kept_from:]]

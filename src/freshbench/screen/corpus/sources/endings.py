"""Whether a text file ends before its content does."""

import json
import re
from collections import deque

from freshbench.formats.text import json_values

HOLE = bytes(512)
"""A block that a download or a disk never filled."""
_PART_OF_A_TOKEN = re.compile(
    r"""(?sx) "(?:[^"\\]++|\\.)*+\\?   # a string
    | (?: \\?u[0-9a-fA-F]{0,4}\\?       # an escape in one
        | [-+.eE\d]*+ | t|tr|tru | f|fa|fal|fals | n|nu|nul
    ) \s*+"""
)


def is_cut_json(data: bytes) -> bool:
    """It is valid up to its end, and stops inside a value. A comment or a stray comma is no sign of a cut."""
    text = data.decode(errors="replace")
    try:
        deque(json_values(text, json.JSONDecoder(strict=False)), maxlen=0)
    except json.JSONDecodeError as error:
        return bool(_PART_OF_A_TOKEN.fullmatch(text, error.pos))
    except (ValueError, RecursionError):
        pass
    return False

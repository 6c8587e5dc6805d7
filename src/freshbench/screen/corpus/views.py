"""The sets of grams by which a file of a task is known."""

import re
from enum import StrEnum

import numpy as np

from freshbench.screen.ngrams.channels import every_gram
from freshbench.screen.ngrams.kernel.lexer import Channel
from freshbench.screen.ngrams.kernel.matcher import Weighed
from freshbench.screen.ngrams.views import Edit
from freshbench.screen.ngrams.weights import weighed

_AROUND = 12
"""Lines on each side of a change, which its seams with the old code can reach."""
LEAST_WRITTEN = 16
"""Changes that weigh less, such as one short line in many places, are known only by their sequence."""
_HEADER = re.compile(rb'(?s)\s*+(?:(?:#|//)[^\n]*+\s*+|/\*.*?\*/\s*+)*+(?:""".*?""")?')
_LEGAL = re.compile(rb"(?i)copyright|licen[cs]e")
_DOCSTRING = re.compile(rb"""(?s)((?:\A|:[ \t\r]*+\n)\s*+)([rRuU]?("{3}|'{3}).*?\3)""")
_TEMPLATE = re.compile(r"(?m)<!--(?s:.{0,2000}?)-->|^[ \t]*+(?:#{1,6} .{0,60}|[-*] \[[ xX]\].*+)\r?$")


class View(StrEnum):
    """A channel, and the text that it is taken from."""

    ADDED = "words/added"
    RESULT = "words/result"
    RESULT_SHAPE = "shape/result"
    ADDED_PROSE = "prose/added"
    WRITTEN = "words/written"
    """The added lines, with no older text taken out."""
    STATEMENT = "prose/statement"

    @property
    def channel(self) -> Channel:
        return Channel[self.partition("/")[0].upper()]


def views_of(edit: Edit) -> dict[View, Weighed]:
    after = _without_licence(edit.after)
    lines = after.split(b"\n")
    runs = [b"\n".join(lines[new.start : new.stop]) for _, new in edit.hunks if new]
    added = weighed(runs)
    is_scattered = len(runs) > 1 and added[Channel.WORDS].total < LEAST_WRITTEN
    written = weighed([b"\n".join(runs)]) if is_scattered else added
    if edit.path.endswith((".py", ".pyi", ".pyx")):
        lines = _DOCSTRING.sub(lambda found: found[1] + b"\0" + _blank(found[2]), after).split(b"\n")
    nearby = (b"\n".join(lines[max(new.start - _AROUND, 0) : new.stop + _AROUND]) for _, new in edit.hunks)
    result = weighed([code for text in nearby for code in text.split(b"\0")])
    known = [np.sort(grams) for grams in every_gram([edit.before])]
    new_text = {View.ADDED: added, View.RESULT: result, View.RESULT_SHAPE: result, View.ADDED_PROSE: added}
    views = {view: grams[view.channel].without(known[view.channel]) for view, grams in new_text.items()}
    return views | {View.WRITTEN: written[Channel.WORDS]}


def statement_view(statement: str) -> Weighed:
    """Without the comments, headings and check boxes of an issue's template."""
    return weighed([part.encode(errors="replace") for part in _TEMPLATE.split(statement)])[Channel.PROSE]


def _without_licence(text: bytes) -> bytes:
    header = _HEADER.match(text)
    return _blank(header[0]) + text[header.end() :] if header and _LEGAL.search(header[0]) else text


def _blank(text: bytes) -> bytes:
    return b"\n" * text.count(b"\n")

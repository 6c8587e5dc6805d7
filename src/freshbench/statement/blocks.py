"""A text as headings, code and sentences, so that a part can go and the rest keep its shape."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark", {"html": False}).disable(["reference", "inline"])
_KINDS: dict[str, Literal["heading", "code", "prose"]] = {
    "heading_open": "heading",
    "fence": "code",
    "code_block": "code",
    "paragraph_open": "prose",
}
_MARKER = re.compile(r"[ \t]*(?:(?:[-*+>]|\d+[.)])[ \t]+)*")
# A line that only announces what follows: "**Describe the bug**", "Changes:".
_LABEL = re.compile(r"(?:(\*\*|__)[^*_\n]{2,60}\1:?|[A-Z][A-Za-z ]{1,24}:)[ \t]*(?:\n|\Z)")
_SENTENCE = re.compile(r"`+[^`\n]*`+|\b(?:e\.g|i\.e|etc|vs|cf)\.|\.\.\.|(?P<end>[.!?][\"')]?\s+)(?![a-z]+\b(?![_(.]))")
_LABEL_LEVEL = 7


class Block(NamedTuple):
    kind: Literal["heading", "code", "prose"]
    text: str
    marker: str = ""
    """The indent and bullet in front of prose."""
    level: int = 0
    """Of a heading. Its section ends at the next heading whose level is no higher."""


def blocks(text: str) -> list[Block]:
    lines = re.sub(r"\r\n?", "\n", text).split("\n")
    found = []
    for token in _PARSER.parse("\n".join(lines)):
        if (kind := _KINDS.get(token.type)) is None or token.map is None:
            continue
        part = "\n".join(lines[token.map[0] : token.map[1]]).rstrip()
        if kind == "heading":
            found.append(
                Block(kind, part if part.lstrip()[0] == "#" else part.rpartition("\n")[0], level=int(token.tag[1]))
            )
        elif kind == "code":
            found.append(Block(kind, part))
        else:
            found += _prose(part)
    return found


def _prose(text: str) -> Iterator[Block]:
    start = 0
    while label := _LABEL.match(text, start):
        yield Block("heading", label[0].strip(), level=_LABEL_LEVEL)
        start = label.end()
    marker = _MARKER.match(text, start)
    assert marker
    if text[start:].strip():
        yield Block("prose", text[marker.end() :], marker[0])


def sentences(text: str) -> list[str]:
    """Each keeps the space that follows it, so that they join to `text`."""
    ends = [match.end() for match in _SENTENCE.finditer(text) if match["end"]]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if start < end]


def title_of(heading: Block) -> str:
    return " ".join(re.findall(r"\w+", heading.text)).strip("_").casefold()


def split_sections(
    parts: Iterable[Block], titles: re.Pattern[str], *, brief: bool = False
) -> tuple[list[Block], list[Block]]:
    """The blocks outside, and those inside, the sections that have one of these titles.

    With `brief`, a mere label covers one paragraph, example or list, as people write on below it with no new label.
    """
    kept: list[Block] = []
    dropped: list[Block] = []
    level = None
    for block in parts:
        if block.kind == "heading" and (level is None or block.level <= level):
            level = block.level if titles.fullmatch(title_of(block)) else None
        elif brief and level == _LABEL_LEVEL and dropped[-1].kind != "heading":
            level = level if dropped[-1].marker.strip() and block.marker.strip() else None
        (kept if level is None else dropped).append(block)
    return kept, dropped


def joined(parts: Iterable[Block]) -> str:
    """Leaves out empty blocks, and headings with nothing under them."""
    kept: list[Block] = []
    for block in reversed([block for block in parts if block.text.strip()]):
        if block.kind != "heading" or (kept and (kept[-1].kind != "heading" or kept[-1].level > block.level)):
            kept.append(block)
    text, listed = "", False
    for block in reversed(kept):
        item = bool(block.marker.strip(" >"))
        text += ("\n" if item and listed else "\n\n") + block.marker + block.text.rstrip()
        listed = item
    return text.strip("\n")

"""Splits Markdown into headings, code and sentences, so that parts can be removed and the rest keeps its shape."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

from freshbench.formats.keywords import keywords

_PARSER = MarkdownIt("commonmark", {"html": False}).disable(["reference", "inline"])
_MARKER = re.compile(r"[ \t]*(?:(?:[-*+>]|\d+[.)])[ \t]+)*")
# A line that only announces what follows: "**Describe the bug**", "Changes:".
_LABEL = re.compile(r"(?:(\*\*|__)[^*_\n]{2,60}\1:?|[A-Z][A-Za-z ]{1,24}:)[ \t]*(?:\n|\Z)")
_SENTENCE = re.compile(r"`+[^`\n]*`+|\b(?:e\.g|i\.e|etc|vs|cf)\.|\.\.\.|(?P<end>[.!?][\"')]?\s+)(?![a-z]+\b(?![_(.]))")
_LABEL_LEVEL = 7
# Negations, values and dotted names are not keywords, but each of them changes what a sentence says.
_QUALIFIER = re.compile(r"\b(?:not|no|never|without|only|one|all|before|after)\b|-?\d+|\"[^\"]*\"|\b\w+(?:\.\w+)+")


class MarkdownBlock(NamedTuple):
    kind: Literal["heading", "code", "prose"]
    text: str
    marker: str = ""
    """The indent and bullet in front of prose."""
    level: int = 0
    """A heading's level. Its section ends at the next heading whose level is no higher."""


def parse_blocks(text: str) -> list[MarkdownBlock]:
    lines = re.sub(r"\r\n?", "\n", text).split("\n")
    found = []
    for token in _PARSER.parse("\n".join(lines)):
        if token.type not in ("heading_open", "fence", "code_block", "paragraph_open") or token.map is None:
            continue
        part = "\n".join(lines[token.map[0] : token.map[1]]).rstrip()
        if token.type == "heading_open":
            is_underlined = not part.lstrip().startswith("#")
            title = part.rpartition("\n")[0] if is_underlined else part
            found.append(MarkdownBlock("heading", title, level=int(token.tag[1])))
        elif token.type == "paragraph_open":
            found += _prose(part)
        else:
            found.append(MarkdownBlock("code", part))
    return found


def _prose(text: str) -> Iterator[MarkdownBlock]:
    start = 0
    while label := _LABEL.match(text, start):
        yield MarkdownBlock("heading", label[0].strip(), level=_LABEL_LEVEL)
        start = label.end()
    rest = text[start:]
    if rest.strip():
        prose = _MARKER.sub("", rest, count=1)
        yield MarkdownBlock("prose", prose, marker=rest.removesuffix(prose))


def fenced(text: str, language: str) -> str:
    fence = _longer_backticks(text, 3)
    return "\n".join([fence + language, text.removesuffix("\n"), fence])


def inline_code(text: str) -> str:
    fence = _longer_backticks(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _longer_backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall(r"`+", text))])


def sentences(text: str) -> list[str]:
    """Each sentence keeps the space that follows it, so that joining them gives `text`."""
    ends = [match.end() for match in _SENTENCE.finditer(text) if match["end"]]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if start < end]


def split_sections(
    parts: Iterable[MarkdownBlock], titles: re.Pattern[str], *, brief: bool = False
) -> tuple[list[MarkdownBlock], list[MarkdownBlock]]:
    """The blocks outside, and those inside, the sections that have one of these titles.

    With `brief`, a label that is not a real heading covers only one paragraph, example or list,
    because people write on below it without adding a new label.
    """
    kept: list[MarkdownBlock] = []
    dropped: list[MarkdownBlock] = []
    level = None
    for block in parts:
        if block.kind == "heading" and (level is None or block.level <= level):
            title = " ".join(re.findall(r"\w+", block.text)).strip("_").casefold()
            level = block.level if titles.fullmatch(title) else None
        elif brief and level == _LABEL_LEVEL and dropped[-1].kind != "heading":
            level = level if dropped[-1].marker.strip() and block.marker.strip() else None
        (kept if level is None else dropped).append(block)
    return kept, dropped


def join_blocks(parts: Iterable[MarkdownBlock]) -> str:
    """Leaves out empty blocks, and headings with nothing under them."""
    kept: list[MarkdownBlock] = []
    for block in reversed([block for block in parts if block.text.strip()]):
        if block.kind != "heading" or (kept and (kept[-1].kind != "heading" or kept[-1].level > block.level)):
            kept.append(block)
    text = ""
    in_list = False
    for block in reversed(kept):
        is_item = bool(block.marker.strip(" >"))
        text += ("\n" if is_item and in_list else "\n\n") + block.marker + block.text.rstrip()
        in_list = is_item
    return text.strip("\n")


class RepeatFilter:
    """Remembers the sentences and examples that it has seen, and drops those that say nothing new."""

    def __init__(self) -> None:
        self._sentences: list[set[str]] = []
        self._examples: set[str] = set()

    def without_repeats(self, block: MarkdownBlock) -> MarkdownBlock:
        if block.kind == "heading":
            return block
        if block.kind == "code":
            code = "".join(block.text.split())
            is_new = code not in self._examples
            self._examples.add(code)
            return block if is_new else block._replace(text="")
        return block._replace(text="".join(filter(self._is_new, sentences(block.text))))

    def _is_new(self, sentence: str) -> bool:
        words = keywords(sentence) | set(_QUALIFIER.findall(sentence))
        if words and any(words <= earlier for earlier in self._sentences):
            return False
        self._sentences.append(words)
        return True

"""Finds the documentation that a change adds for the names that its hidden tests use."""

import re
import textwrap
from collections.abc import Collection, Iterator

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.formats.keywords import keywords
from freshbench.formats.markdown import fenced
from freshbench.formats.prose_cleanup import data_used_by, find_references, without_cross_references
from freshbench.model.statement import Passage
from freshbench.model.task import CandidateTask

MAX_CHARACTERS = 3000
_FEWEST_KEYWORDS = 3
_PAGE = re.compile(r"(?:(?:.*/)?docs?/.*|readme)\.(?:md|rst)", re.IGNORECASE)
_ITEM = re.compile(r"\n\s*\n|\n(?=\s*(?::\w+[^:\n]*:\s|[-*] ))")
_VERSION_NOTE = re.compile(r"^\s*(?:\.\. |:::\{|```\{)version\w+(?:::|\}) *\S*\s*?(?:\n|\Z)", re.MULTILINE)
_WITH_OPTIONS = re.compile(r"^( *\.\. [\w:-]+::.*)(?:\n +:[\w-]+:(?!`).*)+", re.MULTILINE)
_BLOCK_MARKUP = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^( *)\.\. (note|warning|tip|important|caution|attention|deprecated)::", r"\1\2:"),
        (r"^ *\.\. (?:[\w:-]+::.*|_[\w.-]+:)$", ""),  # Other directives, and labels.
        (r"^( *):(?:param|arg|keyword|ivar) (?:[^:\n]* )?([\w*\\]+):", r"\1`\2`:"),
        (r"^( *):(returns?|yields?|rtype|(?:raises?|type) [\w.]+):", r"\1\2:"),
        (r"(?<=[\w`])::$", ":"),
    )
]


def documentation_passages(task: CandidateTask, trees: ChangeTrees, analysis: InterfaceAnalysis) -> Iterator[Passage]:
    """The text keeps its layout, because it may be in any markup."""
    is_data = data_used_by(task.candidate.test_patch)
    room = MAX_CHARACTERS
    for source, title, items in _new_texts(task, trees, analysis):
        text = "\n\n".join(filter(None, (_plain(item) for item in items if not find_references(item, is_data))))
        if len(keywords(text)) >= _FEWEST_KEYWORDS and len(text) <= room:
            room -= len(text)
            yield Passage(kind="documentation", source=source, text=f"{title}:\n\n{fenced(text, 'text')}")


def _plain(item: str) -> str:
    if len(item) > MAX_CHARACTERS:  # It will not be quoted, and the patterns are not linear in its length.
        return item
    for pattern, replacement in _BLOCK_MARKUP:
        item = pattern.sub(replacement, item)
    return without_cross_references(item).strip("\n")


def _new_texts(
    task: CandidateTask, trees: ChangeTrees, analysis: InterfaceAnalysis
) -> Iterator[tuple[str, str, list[str]]]:
    for name, docstring in analysis.docstrings.items():
        items = list(_new_items(docstring, analysis.fix.added, analysis.fix.removed))
        yield f"docstring of {name}", f"`{name}` should work as this documentation says", items
    new_names = [
        word for need in analysis.needs if need.kind != "message" for word in re.findall(r"\w+", need.words[-1])[:2]
    ]
    changelogs = {passage.source.partition(" ")[2] for passage in task.passages if passage.kind == "changelog"}
    for path in sorted(set(filter(_PAGE.fullmatch, task.candidate.fix_files)) - changelogs):
        page = trees.file(path)
        items = list(_new_items(page.after, page.added, page.removed))
        named = [item for item in items if any(re.search(rf"`[^`\n]*\b{name}\b", item) for name in new_names)]
        yield f"documentation {path}", "The documentation will say", named


def _new_items(text: str, added: Collection[str], removed: Collection[str]) -> Iterator[str]:
    """The paragraphs, list items and fields of which at least half is new."""
    new = {line.strip(" \t\"'") for line in added} - {line.strip(" \t\"'") for line in removed}
    for item in _ITEM.split(_WITH_OPTIONS.sub(r"\1", text)):
        lines = [line.strip(" \t\"'") for line in item.split("\n") if line.strip()]
        rest = textwrap.dedent(_VERSION_NOTE.sub("", item)).strip("\n")
        if rest.strip() and 2 * sum(line in new for line in lines) >= len(lines):
            yield rest

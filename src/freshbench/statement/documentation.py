"""Finds the documentation that a change adds for the names that its hidden tests use."""

import re
import textwrap
from collections.abc import Collection, Iterator

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.formats.markdown import fenced
from freshbench.formats.prose_cleanup import data_used_by, tidy
from freshbench.model.statement import Passage
from freshbench.model.task import CandidateTask

MAX_CHARACTERS = 3000
_PAGE = re.compile(r"(?:(?:.*/)?docs?/.*|readme)\.(?:md|rst)", re.IGNORECASE)
_ITEM = re.compile(r"\n\s*\n|\n(?=\s*(?::\w+[^:\n]*:\s|[-*] ))")
_VERSION_NOTE = re.compile(r"^\s*(?:\.\. |:::\{|```\{)version\w+(?:::|\}) *\S*\s*?(?:\n|\Z)", re.MULTILINE)


def documentation_passages(task: CandidateTask, trees: ChangeTrees, analysis: InterfaceAnalysis) -> Iterator[Passage]:
    """The text is quoted as it stands, because it may be in any markup."""
    is_data = data_used_by(task.candidate.test_patch)
    room = MAX_CHARACTERS
    for source, title, text in _new_texts(task, trees, analysis):
        if text and len(text) <= room:
            room -= len(text)
            quoted = tidy(f"{title}:\n\n{fenced(text, 'text')}", is_data)
            yield Passage(kind="documentation", source=source, text=quoted)


def _new_texts(task: CandidateTask, trees: ChangeTrees, analysis: InterfaceAnalysis) -> Iterator[tuple[str, str, str]]:
    for name, docstring in analysis.docstrings.items():
        text = "\n\n".join(_new_items(docstring, analysis.fix.added, analysis.fix.removed))
        yield f"docstring of {name}", f"`{name}` should work as this documentation says", text
    new_names = [
        word for need in analysis.needs if need.kind != "message" for word in re.findall(r"\w+", need.words[-1])[:2]
    ]
    changelogs = {passage.source.partition(" ")[2] for passage in task.passages if passage.kind == "changelog"}
    for path in sorted(set(filter(_PAGE.fullmatch, task.candidate.fix_files)) - changelogs):
        page = trees.file(path)
        items = _new_items(page.after, page.added, page.removed)
        named = [item for item in items if any(re.search(rf"`[^`]*\b{name}\b", item) for name in new_names)]
        yield f"documentation {path}", "The documentation will say", "\n\n".join(named)


def _new_items(text: str, added: Collection[str], removed: Collection[str]) -> Iterator[str]:
    """The paragraphs, list items and fields of which at least half is new."""
    new = {line.strip(" \t\"'") for line in added} - {line.strip(" \t\"'") for line in removed}
    for item in _ITEM.split(text):
        lines = [line.strip(" \t\"'") for line in item.split("\n") if line.strip()]
        rest = textwrap.dedent(_VERSION_NOTE.sub("", item)).strip("\n")
        if rest.strip() and 2 * sum(line in new for line in lines) >= len(lines):
            yield rest

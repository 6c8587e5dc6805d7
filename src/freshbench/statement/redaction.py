"""Sorts the paragraphs of a passage: those that describe behaviour, hints, and those that no solver may see."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from freshbench.formats.keywords import is_housekeeping, keywords
from freshbench.formats.markdown import MarkdownBlock, parse_blocks, sentences, split_sections
from freshbench.formats.prose_cleanup import REMOVED
from freshbench.model.statement import Passage, Removal
from freshbench.statement.hints import HintDetector
from freshbench.statement.leaks import LeakFinder

HINT = "gives the cause or the plan"
_LONGEST_QUOTE = 300
_KEYWORDS_IN_A_FULL_TITLE = 5
_TEST_MENTION = re.compile(r"(?<![\w.])test_\w+|\btests/")


class RedactedPassage(NamedTuple):
    passage: Passage
    summary: list[MarkdownBlock]
    """The title of a commit or a pull request, the start of a changelog entry, or all of any other passage."""
    body: list[MarkdownBlock]
    hints: list[MarkdownBlock]
    removed: list[Removal]


class Redactor:
    """A paragraph stays or goes whole, together with the list or example that it introduces."""

    def __init__(self, leaks: LeakFinder, hints: HintDetector) -> None:
        self._leaks = leaks
        self._hints = hints

    def redact(self, passage: Passage) -> RedactedPassage:
        blocks, fix_sections = split_sections(parse_blocks(passage.text), self._hints.fix_section_titles(passage))
        done = RedactedPassage(passage, [], [], [], [])
        has_title = passage.kind in ("commit", "pull request", "changelog")
        if passage.kind == "changelog" and blocks and blocks[0].kind == "prose" and not self._hints.is_feature:
            # The first sentence of an entry says what was wrong, and the rest often says why.
            first, *rest = sentences(blocks[0].text)
            blocks[:1] = [blocks[0]._replace(text=text) for text in (first, "".join(rest)) if text]
        has_turned_to_the_fix = False
        for position, paragraph in enumerate(_paragraphs(blocks, has_title)):
            is_body = has_title and position > 0
            paragraph = [self._cleaned(block, is_title=position == 0) for block in paragraph]
            fault = self._leak(paragraph) or self._fault(paragraph, passage, is_body)
            # A message that has come to its plan does not go back to the symptom.
            has_turned_to_the_fix |= (
                (is_body or passage.kind == "changelog") and bool(fault) and not self._hints.is_feature
            )
            if fault or has_turned_to_the_fix:
                _set_aside(done, paragraph, fault or HINT)
            else:
                (done.body if is_body else done.summary).extend(paragraph)
        for paragraph in _paragraphs(fix_sections, has_title=False):
            _set_aside(done, paragraph, self._leak(paragraph) or HINT)
        return done

    def _cleaned(self, block: MarkdownBlock, is_title: bool) -> MarkdownBlock:
        if block.kind == "code":
            # A reporter's example often becomes the hidden test. It is worth keeping under another name.
            text = block.text
            for name in self._leaks.test_names(text):
                text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "Example" if name[0].isupper() else "example", text)
            return block._replace(text=text)
        # "Fix docstrings in nested classes being dropped" starts like a chore, but may be the only description.
        if block.kind == "heading" or (is_title and len(keywords(block.text)) >= _KEYWORDS_IN_A_FULL_TITLE):
            return block
        parts = [part for part in sentences(block.text) if not is_housekeeping(part)]
        # No sentence depends on the last one, so that can go alone.
        return block._replace(text="".join(parts[:-1] if len(parts) > 1 and REMOVED in parts[-1] else parts))

    def _leak(self, paragraph: list[MarkdownBlock]) -> str:
        for block in paragraph:
            for leak in self._leaks.leaks_in(block.text):
                return f"holds {leak.kind}"
            if block.kind == "code" and self._hints.is_patch(block.text):
                return "is a patch"
        return ""

    def _fault(self, paragraph: list[MarkdownBlock], passage: Passage, is_body: bool) -> str:
        texts = [block.text for block in paragraph if block.kind == "prose"]
        if passage.kind == "issue":
            return HINT if any(map(self._hints.is_hint_in_issue, texts)) else ""
        if any(REMOVED in text for text in texts):
            return "refers to another issue or change"
        if is_body and any(map(_TEST_MENTION.search, texts)):
            return "is about the tests"
        if passage.kind == "documentation":
            return ""
        return (
            HINT if any(map(self._hints.is_hint_in_body if is_body else self._hints.is_hint_in_summary, texts)) else ""
        )


def _paragraphs(blocks: list[MarkdownBlock], has_title: bool) -> Iterator[list[MarkdownBlock]]:
    """Text that ends in a colon goes with its list or example, and so does a sentence that runs on after that."""
    paragraph: list[MarkdownBlock] = []
    for position, block in enumerate(blocks):
        is_introduced = bool(paragraph) and paragraph[0].kind == "prose" and paragraph[0].text.endswith(":")
        runs_on = len(paragraph) > 1 and block.kind == "prose" and block.text[:1].islower()
        belongs = runs_on or (is_introduced and (block.kind == "code" or bool(block.marker.strip())))
        if paragraph and (not belongs or (has_title and position == 1)):
            yield paragraph
            paragraph = []
        paragraph.append(block)
    if paragraph:
        yield paragraph


def _set_aside(done: RedactedPassage, paragraph: list[MarkdownBlock], why: str) -> None:
    if why == HINT:
        done.hints.extend(paragraph)
    text = " ".join(block.text for block in paragraph).strip()
    if text:
        done.removed.append(Removal(text=text[:_LONGEST_QUOTE], why=why))

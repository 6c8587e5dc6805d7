"""Chooses which of a change's own texts go into its problem statement."""

from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import InterfaceAnalysis
from freshbench.formats.keywords import keywords
from freshbench.formats.markdown import MarkdownBlock, RepeatFilter, join_blocks
from freshbench.model.statement import Passage
from freshbench.statement.hints import HintDetector
from freshbench.statement.redaction import RedactedPassage

_KEYWORDS_IN_A_SUMMARY = 5
_SHARE_THAT_SPEAKS_FOR_ITSELF = 0.5
"""If examples show fewer of the failing tests than this, the body of a message may hold the only word on the rest."""

Selection = list[tuple[Passage, list[MarkdownBlock]]]


def relevant(passages: Sequence[Passage]) -> Iterator[Passage]:
    """A later commit of a branch that has only a subject is a step of the work, which the next may have undone."""
    commits = [passage for passage in passages if passage.kind == "commit"]
    has_a_title = any(len(keywords(commit.text)) >= _KEYWORDS_IN_A_SUMMARY for commit in commits[:1])
    return (
        passage for passage in passages if not (has_a_title and passage in commits[1:] and "\n" not in passage.text)
    )


def selections(
    redacted: Sequence[RedactedPassage], analysis: InterfaceAnalysis, hints: HintDetector, share_shown: float
) -> Iterator[Selection]:
    """Ever larger selections. Texts that were written before the fix, or for users, come first."""

    def summaries(*kinds: str) -> Selection:
        return [(part.passage, part.summary) for part in redacted if part.passage.kind in kinds and part.summary]

    tested = keywords(analysis.test_text)
    issues, entries, documentation = summaries("issue"), summaries("changelog"), summaries("documentation")
    titles = summaries("pull request", "commit")
    titles.sort(key=lambda title: -len(keywords(text_of([title])) & tested))
    best_title = titles[:1]
    bodies = [(part.passage, part.body) for part in redacted]
    # An issue asks for a feature before its design is settled, and examples show only a part of it.
    if (hints.is_feature and not documentation) or (share_shown < _SHARE_THAT_SPEAKS_FOR_ITSELF and not issues):
        yield [*issues, *(entries or best_title), *bodies, *documentation]
    for first in ([] if hints.is_feature else issues, [*issues, *entries]):
        if first:
            yield [*first, *documentation]
    safe_titles = [title for title in titles if not hints.may_name_the_edit(text_of([title]))]
    yield [*issues, *safe_titles[:1], *entries, *documentation]
    yield [*issues, *best_title, *entries, *documentation]
    yield [*issues, *best_title, *entries, *bodies, *documentation]


def text_of(selection: Selection) -> str:
    repeats = RepeatFilter()
    texts = []
    for passage, blocks in selection:
        without_repeats = list(map(repeats.without_repeats, blocks))
        # An issue keeps its repeats. Its expected and actual results differ little, and both are needed.
        texts.append(join_blocks(blocks if passage.kind in ("issue", "documentation") else without_repeats))
    return "\n\n".join(filter(None, texts))


def hints_beside(selection: Selection, redacted: Sequence[RedactedPassage]) -> str:
    """The hints, and all else that the statement does without."""
    used = [block for _, blocks in selection for block in blocks]
    unused = [
        (part.passage, [block for block in (*part.summary, *part.body, *part.hints) if block not in used])
        for part in redacted
        if part.passage.kind != "documentation"
    ]
    return text_of(unused)

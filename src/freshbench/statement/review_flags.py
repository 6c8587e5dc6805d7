"""The review flags of a problem statement: it leaks the answer, it says too little, or the change is too broad.

Stored approvals hold a digest of each flag's `identity`, or of its `detail` if it has none. So never reword an
`identity`, and when you reword a `detail`, keep its old text as the `identity`.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from freshbench.ecosystems.interface import InterfaceAnalysis
from freshbench.formats.keywords import is_housekeeping, keywords
from freshbench.model.change import Candidate
from freshbench.model.statement import Need, Passage, ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask
from freshbench.statement.leaks import LeakKind, StatementLeak

_FEWEST_KEYWORDS = ((25, 5), (80, 10), (float("inf"), 20))
"""For a fix that adds up to so many lines of code, the distinct keywords that its statement must have."""
_FEWEST_SHARED_KEYWORDS = 2
_MOST_TITLES = 3
_SHARE_OF_A_TOPIC = 0.2
_RELEASE = re.compile(r"(?:(?:prepare|bump)\w* (?:for |to )?)?(?:version|release)(?: to)? v?\d[\w.]*", re.IGNORECASE)
_BROAD_WORDING = {
    # The kind of passage, with the start of the flag's detail and of its identity.
    "issue": ("The change closes {} issues", "It closes {} issues"),
    "changelog": ("The change adds {} entries to the changelog", "Its changelog has {} entries"),
    "commit": ("The change has {} self-contained commits", "Its commits have {} subjects"),
}


def leak_flags(leaks: Sequence[StatementLeak]) -> Iterator[ReviewFlag]:
    if not leaks:
        return
    kinds = " and ".join(dict.fromkeys(leak.kind for leak in leaks))
    yield ReviewFlag(
        reason=Reason.STATEMENT_LEAK,
        detail=f"The problem statement contains {kinds}.",
        evidence="\n".join(f"{leak.kind}: {leak.text}" for leak in dict.fromkeys(leaks)),
        identity=f"The statement holds {kinds.replace(LeakKind.REFERENCE, 'a look-up key')}.",
    )


def too_short_flags(
    prose: str, share_shown: float, candidate: Candidate, analysis: InterfaceAnalysis
) -> list[ReviewFlag]:
    """Words are needed for the part of the failing tests that no example shows."""
    words = keywords(prose)
    fix = analysis.fix
    fewest = math.ceil((1 - share_shown) * next(count for lines, count in _FEWEST_KEYWORDS if len(fix.code) <= lines))
    change_text = "\n".join([analysis.test_text, *candidate.source_files, *fix.added, *fix.removed])
    if len(words) < fewest:
        detail = (
            f"The problem statement is too short: it has {len(words)} distinct keywords, "
            f"and a {len(fix.code)}-line fix needs {fewest}. Rewrite it with `freshbench review`."
        )
        identity = f"The statement has {len(words)} telling words; a fix of {len(fix.code)} lines needs {fewest}."
        return [_thin(detail, identity)]
    if not share_shown and len(words & keywords(change_text)) < _FEWEST_SHARED_KEYWORDS:
        return [
            _thin("The statement has hardly a word in common with the tests or the fix, so it may be about other work.")
        ]
    return []


def missing_need_flags(needs: Sequence[Need], analysis: InterfaceAnalysis) -> Iterator[ReviewFlag]:
    """The `needs` say where each of them is given."""
    values = [need.text for need in needs if need.given_by == "nothing" and need.kind == "value"]
    if values:
        yield _thin(
            f"The hidden tests expect {len(values)} new values, and listing them would give the fix away.",
            identity=f"The tests need {len(values)} new values, and to list them would give the fix.",
            evidence=", ".join(values),
        )
    calls = ", ".join(need.text for need in needs if need.given_by == "nothing" and need.kind == "call")
    if calls:
        yield _thin(
            f"The hidden tests use a mock to check the calls of {calls}, which the problem statement does not mention.",
            identity=f"The tests check the calls of {calls}, which the statement does not give.",
        )
    if analysis.unparsed_files:
        cause = f"What the tests need is not known, as part of {analysis.unparsed_files[0]} could not be parsed."
        yield _thin(
            f"{cause} Its syntax may be too new: upgrade freshbench, or run it on a newer Python.",
            identity=f"{cause} Run freshbench on a newer Python.",
        )


def _thin(detail: str, identity: str = "", evidence: str = "") -> ReviewFlag:
    return ReviewFlag(reason=Reason.THIN_STATEMENT, detail=detail, evidence=evidence, identity=identity)


def broad_flags(task: CandidateTask) -> Iterator[ReviewFlag]:
    """At most one flag, for a change that is several changes or a release."""
    source = set(task.candidate.source_files)
    for kind, (detail, identity) in _BROAD_WORDING.items():
        passages = [passage for passage in task.passages if passage.kind == kind and _is_a_topic(passage, task)]
        titles = [passage.text if kind == "changelog" else passage.text.partition("\n")[0] for passage in passages]
        topics = [
            _Topic(keywords(title), source & set(passage.paths))
            for title, passage in zip(titles, passages, strict=True)
        ]
        unrelated = _count_unrelated(topics)
        if unrelated > 1 or (kind != "commit" and len(set(titles)) > _MOST_TITLES):
            ending = f", on {unrelated} unrelated topics." if unrelated > 1 else "."
            yield ReviewFlag(
                reason=Reason.BROAD_CHANGE,
                detail=detail.format(len(titles)) + ending,
                evidence="\n".join(titles),
                identity=identity.format(len(titles)) + ending,
            )
            return
    if task.passages and _RELEASE.fullmatch(task.passages[0].text.partition("\n")[0]):
        yield ReviewFlag(
            reason=Reason.BROAD_CHANGE,
            detail="The change is a release.",
            evidence=task.change.subject,
            identity="It is a release.",
        )


def _is_a_topic(passage: Passage, task: CandidateTask) -> bool:
    # A commit counts only if it could stand alone, with source and tests of its own.
    if passage.kind == "commit" and not any(map(task.candidate.layout.is_test, passage.paths)):
        return False
    return bool(keywords(passage.text)) and not is_housekeeping(passage.text)


class _Topic(NamedTuple):
    words: set[str]
    files: set[str]

    def is_related(self, other: "_Topic") -> bool:
        # Any two long texts about one project have a word or two in common.
        enough = max(1, min(len(self.words), len(other.words)) * _SHARE_OF_A_TOPIC)
        return bool(self.files & other.files) or len(self.words & other.words) >= enough


def _count_unrelated(topics: Sequence[_Topic]) -> int:
    """The number of groups that are left when related topics are joined."""
    groups: list[list[_Topic]] = []
    for topic in topics:
        related = [group for group in groups if any(map(topic.is_related, group))]
        groups = [group for group in groups if group not in related]
        groups.append([topic, *chain.from_iterable(related)])
    return len(groups)

"""The causes for holding a task: its statement is thin or leaks, or it is several changes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from freshbench.model.statement import Need, Passage, Removal, ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import Task
from freshbench.statement.hidden import Hidden
from freshbench.statement.leaks import Leak
from freshbench.statement.scrubbing import DOCUMENTED
from freshbench.statement.trees import Trees
from freshbench.statement.wording import is_housekeeping, terms

LEAST_TERMS = ((25, 5), (80, 10), (float("inf"), 20))
"""For a fix that adds up to so many lines of code, the distinct telling words that its statement must have."""
_LEAST_SHARED = 2
_MOST_TOPICS = 3
_SHARE_OF_A_TOPIC = 0.2
_RELEASE = re.compile(r"(?:(?:prepare|bump)\w* (?:for |to )?)?(?:version|release)(?: to)? v?\d[\w.]*", re.IGNORECASE)


def leaking(leaks: Sequence[Leak]) -> Iterator[ReviewFlag]:
    if leaks:
        kinds = " and ".join(dict.fromkeys(leak.what for leak in leaks))
        evidence = "\n".join(f"{leak.what}: {leak.text}" for leak in dict.fromkeys(leaks))
        yield ReviewFlag(reason=Reason.STATEMENT_LEAK, detail=f"The statement holds {kinds}.", evidence=evidence)


def thin(body: str, needs: Sequence[Need], trees: Trees, hidden: Hidden) -> Iterator[ReviewFlag]:
    def doubt(detail: str, evidence: str = "") -> ReviewFlag:
        return ReviewFlag(reason=Reason.THIN_STATEMENT, detail=detail, evidence=evidence)

    words = terms(body)
    code = [line for file in trees.source for line in file.added_code]
    least = next(count for lines, count in LEAST_TERMS if len(code) <= lines)
    changed = (text for file in trees.source for text in (file.path, *file.added, *file.removed))
    if len(words) < least:
        yield doubt(f"The statement has {len(words)} telling words; a fix of {len(code)} lines needs {least}.")
    elif len(words & terms("\n".join([hidden.text, *changed]))) < _LEAST_SHARED:
        yield doubt(
            "The statement has hardly a word in common with the tests or the fix, so it may be about other work."
        )
    missing = [need for need in needs if need.given_by == "nothing"]
    if values := [need.text for need in missing if need.kind == "value"]:
        yield doubt(f"The tests need {len(values)} new values, and to list them would give the fix.", ", ".join(values))
    if calls := [need.text for need in missing if need.kind == "call"]:
        yield doubt(f"The tests check the calls of {', '.join(calls)}, which the statement does not give.")
    if unread := [
        file.path for file in (*trees.source, *trees.tests) if file.unreadable and _is_code(file.path, hidden)
    ]:
        detail = f"What the tests need is not known, as part of {unread[0]} could not be parsed."
        yield doubt(f"{detail} Run freshbench on a newer Python.")


def wanting(statement: str, removed: Sequence[Removal], hidden: Hidden) -> Iterator[ReviewFlag]:
    """A sentence that the fix's docstring repeats may have been the only one to say what the tests ask for."""
    texts = [removal.text for removal in removed if removal.why == DOCUMENTED]
    if len(terms(" ".join(texts)) & terms(hidden.text) - terms(statement)) >= _LEAST_SHARED:
        detail = "What the tests ask for was said only in words that the fix's docstring has too."
        yield ReviewFlag(reason=Reason.THIN_STATEMENT, detail=detail, evidence="\n".join(texts))


def _is_code(path: str, hidden: Hidden) -> bool:
    """A test's input may be broken Python on purpose."""
    return "test" in path.rpartition("/")[2] or all(file.path != path for file in hidden.files)


def broad(task: Task) -> Iterator[ReviewFlag]:
    assert task.candidate
    source = set(task.candidate.source_files)
    by_kind: dict[str, list[Passage]] = {"issue": [], "changelog": [], "commit": []}
    for passage in task.passages:
        # A commit counts if it could stand alone, with source and tests of its own.
        whole = passage.kind != "commit" or any(map(task.candidate.layout.is_test, passage.paths))
        if passage.kind in by_kind and whole and terms(passage.text) and not is_housekeeping(passage.text):
            by_kind[passage.kind].append(passage)
    for kind, words in (("issue", "It closes"), ("changelog", "Its changelog has"), ("commit", "Its commits have")):
        titles = [passage.text if kind == "changelog" else passage.text.partition("\n")[0] for passage in by_kind[kind]]
        topics = zip(titles, by_kind[kind], strict=True)
        groups = _groups([_Topic(terms(title), source & set(passage.paths)) for title, passage in topics])
        if groups > 1 or (kind != "commit" and len(set(titles)) > _MOST_TOPICS):
            what = {"issue": "issues", "changelog": "entries", "commit": "subjects"}[kind]
            detail = f"{words} {len(titles)} {what}" + (f", on {groups} unrelated topics." if groups > 1 else ".")
            yield ReviewFlag(reason=Reason.BROAD_CHANGE, detail=detail, evidence="\n".join(titles))
            return
    if any(_RELEASE.fullmatch(passage.text.partition("\n")[0]) for passage in task.passages[:1]):
        yield ReviewFlag(reason=Reason.BROAD_CHANGE, detail="It is a release.", evidence=task.change.subject)


class _Topic(NamedTuple):
    words: set[str]
    files: set[str]

    def touches(self, other: "_Topic") -> bool:
        """Any two long texts about one project have a word or two in common."""
        enough = max(1, min(len(self.words), len(other.words)) * _SHARE_OF_A_TOPIC)
        return bool(self.files & other.files) or len(self.words & other.words) >= enough


def _groups(topics: Sequence[_Topic]) -> int:
    """How many are left when those that touch are joined."""
    groups: list[list[_Topic]] = []
    for topic in topics:
        near = [group for group in groups if any(map(topic.touches, group))]
        groups = [*(group for group in groups if group not in near), [topic, *chain.from_iterable(near)]]
    return len(groups)

"""Chooses a change's category from the most deliberate sign that it has."""

import re
from collections.abc import Sequence

from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.profile.changelog import Entry
from freshbench.mine.profile.vocabulary import PRECEDENCE, named, typed, worded
from freshbench.mine.split import FilePatch
from freshbench.model.profile import Category, Profile

Sign = tuple[Category, str]

_PREFIX = re.compile(r"[^\w\[]*(?:([a-z]+)(?:\([^)]*\))?!?:|\[([a-z]+)\])", re.IGNORECASE)
_PUBLIC = re.compile(r"(?: {4})?(?:async )?(?:def|class) ([A-Za-z]\w*)")
_WARNS = re.compile(r"\w*DeprecationWarning\b|@(?:\w+\.)?deprecated\b")
_LONGEST_TITLE = 300


def categorise(
    labels: Sequence[str], commits: Sequence[Commit], entries: Sequence[Entry], source: Sequence[FilePatch]
) -> Sign:
    """With the sign in words. `commits` are oldest first."""
    titles = [title[:_LONGEST_TITLE] for title in _titles(commits)]
    return (
        _by_label(labels)
        or _by_prefix(titles)
        or _by_filing(entries)
        or _by_wording(titles, entries)
        or _by_shape(source)
    )


def with_labels(profile: Profile, labels: Sequence[str]) -> Profile:
    """The labels of the change's pull request and issues overrule every other sign of its category."""
    sign = _by_label(labels)
    return profile.model_copy(update={"category": sign[0], "category_from": sign[1]}) if sign else profile


def _titles(commits: Sequence[Commit]) -> list[str]:
    """A merge's title speaks for its branch, whose commits may only fix each other."""
    last = commits[-1]
    if last.is_merge:
        generated = messages.branch_merge(last) or re.match(r"Merged? (?:pull request|PR|commit|in|#)", last.subject)
        title = last.message.partition("\n")[2].strip().partition("\n")[0] if generated else last.subject
        if title and not title.startswith(("#", "See merge request")):
            return [title]
    return [commit.subject for commit in commits if not commit.is_merge]


def _by_label(labels: Sequence[str]) -> Sign | None:
    signs = [(category, f'label "{label}"') for label in labels if (category := named(label))]
    return min(signs, key=lambda sign: PRECEDENCE.index(sign[0]), default=None)


def _by_prefix(titles: Sequence[str]) -> Sign | None:
    prefixes = [match[1] or match[2] for match in map(_PREFIX.match, titles) if match]
    signs = [(category, f'commit prefix "{prefix}"') for prefix in prefixes if (category := typed(prefix))]
    # One commit of tests or documentation does not make the whole a chore.
    telling = [sign for sign in signs if sign[0] != "other" or len(signs) == len(titles)]
    return min(telling, key=lambda sign: sign[0] == "other", default=None)


def _by_filing(entries: Sequence[Entry]) -> Sign | None:
    """Entries under several headings leave the question open."""
    signs = [(category, entry.where) for entry in entries if (category := named(entry.filed_as))]
    return signs[0] if len({category for category, _ in signs}) == 1 else None


def _by_wording(titles: Sequence[str], entries: Sequence[Entry]) -> Sign | None:
    for place, texts in (("title", titles), ("changelog", [entry.text for entry in entries])):
        if texts and (found := worded(texts[0])):
            return found[0], f'the wording "{found[1]}" in the {place}'
    return None


def _by_shape(source: Sequence[FilePatch]) -> Sign:
    added, removed = ([line for file in source for line in file.lines(sign)] for sign in "+-")
    if sum(map(bool, map(_WARNS.search, added))) > sum(map(bool, map(_WARNS.search, removed))):
        return "deprecation", "the patch, which adds a deprecation warning"
    new, old = ({match[1] for match in map(_PUBLIC.match, lines) if match} for lines in (added, removed))
    if names := sorted(new - old):
        return "feature", f"the patch, which adds the public name {names[0]}"
    return "bug_fix", "the patch, which adds no public name"

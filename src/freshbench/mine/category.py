"""Chooses a change's category, such as bug fix or feature, from its labels, titles, changelog entry or patch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from freshbench.formats.diffs import numbered_added_lines
from freshbench.git.history import Commit
from freshbench.mine import commit_messages
from freshbench.mine.split import FilePatch
from freshbench.model.profile import Category, Profile

Patterns = Mapping[Category, re.Pattern[str]]


def _compiled(patterns: Mapping[Category, str]) -> Patterns:
    return {category: re.compile(pattern, re.IGNORECASE) for category, pattern in patterns.items()}


# The most specific comes first, since a leak or a slow path is often called a bug as well.
_NAMES = _compiled(
    {
        "security": r"sec|security(?: fix(?:es)?| issues?)?|vulnerability",
        "performance": r"perf|performance(?: improvements?)?|optimi[sz]ations?|speed(?: ?ups?)?",
        "deprecation": r"depr|deprecat(?:e|ed|ions?)(?: and removals)?|remov(?:ed|als?)(?: and deprecations)?",
        "bug_fix": r"(?:confirmed )?bugs?(?: fixed| report)?|(?:bug ?|hot)?fix(?:e[sd])?|defect|regression|crash",
        "feature": r"feat|(?:new )?features?(?: requests?| added)?|enh|enhancements?|added|additions|new(?: \w+s)?",
        "refactor": r"ref|refactor(?:ing|ed)?|clean ?up",
    }
)
_CHORE = re.compile(r"build|chore|ci|docs?|maint|style|tests?|tst|typing", re.IGNORECASE)
_NAMESPACE = re.compile(r"^\W*(?:type|kind|category|changelog|issue|pr|[a-z])\s*[-:/]+", re.IGNORECASE)

# A verb says most where it starts the title, or follows the name of a part, as in "lexer: add a keyword".
_START = r"(?:^\W*|(?<=: ))"
_WORDING = _compiled(
    {
        "security": r"\b(?:CVE|GHSA|CWE)(?=-\w)|\b(?:vulnerabilit(?:y|ies)|redos|denial.of.service|path traversal)\b",
        "performance": r"\b(?:speed(?:s|ed)? ?up|sped up|faster|optimi[sz]e[sd]?|quadratic)\b"
        r"|\b(?:improve[sd]?|better|fix(?:e[sd])?)\b.{0,40}\bperformance\b",
        "deprecation": rf"{_START}(?:deprecate[sd]?|(?:remove[sd]?|drop(?:s|ped)?) (?:support|.*\bdeprecated))\b"
        r"|\b(?:is|are) (?:now )?deprecated\b",
        "bug_fix": rf"{_START}(?:(?:bug)?fix(?:e[sd]|ing)?|correct(?:s|ed|ly)?|prevent(?:s|ed)?|avoid(?:s|ed)?"
        r"|stop|guard|do ?n[o'\u2019]?t|(?:handle|ensure|restore|preserve|resolve)[sd]?|reject(?:s|ed)?)\b",
        "feature": rf"{_START}(?:add(?:s|ed|ing)?(?! (?:an? |more |unit |regression )*tests?\b| missing\b)"
        r"|implement(?:s|ed)?|introduce[sd]?|support(?:s|ed)?|allow(?:s|ed)?|expose[sd]?|new)\b",
        "refactor": rf"{_START}(?:refactor(?:s|ed)?|simplif(?:y|ie[sd])|clean(?:ed)? ?up|rename[sd]?|reorgani[sz]e)\b",
    }
)
_FAULT = re.compile(r"\b(?:fix(?:e[sd])?|bug|crash(?:es)?|regression|incorrect(?:ly)?|no longer)\b", re.IGNORECASE)

_PRECEDENCE = tuple(_NAMES)

_RULE = re.compile(r"([-=~^+*#\"'])\1{2,}\s*")
_RELEASE = re.compile(r"\W*(?:version |release |v)?\d+\.\d|\W*(?:unreleased|development version)\W*$", re.IGNORECASE)
_BULLET = re.compile(r"[-*+] +")
_LONGEST_LINE = 300

Sign = tuple[Category, str]
"""A category, and in words what it was chosen from."""

_PREFIX = re.compile(r"[^\w\[]*(?:([a-z]+)(?:\([^)]*\))?!?:|\[([a-z]+)\])", re.IGNORECASE)
_PUBLIC = re.compile(r"(?: {4})?(?:async )?(?:def|class) ([A-Za-z]\w*)")
_WARNS = re.compile(r"\w*DeprecationWarning\b|@(?:\w+\.)?deprecated\b")
_LONGEST_TITLE = 300


class ChangelogEntry(NamedTuple):
    filed_as: str
    """The type of the news fragment, or the heading above the entry. Empty if there is neither."""
    where: str
    """Where `filed_as` was found, in words."""
    text: str
    """The entry's first line."""


def categorise(commits: Sequence[Commit], entries: Sequence[ChangelogEntry], source: Sequence[FilePatch]) -> Sign:
    """Choose from the most deliberate sign that git has. `commits` are oldest first."""
    titles = [title[:_LONGEST_TITLE] for title in _titles(commits)]
    return _by_prefix(titles) or _by_changelog_heading(entries) or _by_wording(titles, entries) or _by_patch(source)


def with_labels(profile: Profile, labels: Sequence[str]) -> Profile:
    """The labels of the change's pull request and issues overrule every other sign of its category."""
    for category in _PRECEDENCE:
        for label in labels:
            if _category_of_name(label) == category:
                return profile.model_copy(update={"category": category, "category_from": f'label "{label}"'})
    return profile


def _titles(commits: Sequence[Commit]) -> list[str]:
    """The titles of the change. A merge's title stands for its branch, whose commits may only fix each other."""
    last = commits[-1]
    if last.is_merge:
        generated = commit_messages.branch_merge(last) or re.match(
            r"Merged? (?:pull request|PR|commit|in|#)", last.subject
        )
        title = last.message.partition("\n")[2].strip().partition("\n")[0] if generated else last.subject
        if title and not title.startswith(("#", "See merge request")):
            return [title]
    return [commit.subject for commit in commits if not commit.is_merge]


def _by_prefix(titles: Sequence[str]) -> Sign | None:
    prefixes = [match[1] or match[2] for match in map(_PREFIX.match, titles) if match]
    signs = [
        (category, f'commit prefix "{prefix}"') for prefix in prefixes if (category := _category_of_prefix(prefix))
    ]
    # One commit of tests or documentation does not make the whole change a chore.
    decisive = [sign for sign in signs if sign[0] != "other" or len(signs) == len(titles)]
    return min(decisive, key=lambda sign: sign[0] == "other", default=None)


def _by_changelog_heading(entries: Sequence[ChangelogEntry]) -> Sign | None:
    """Gives no sign if the entries stand under headings of different categories."""
    signs = [(category, entry.where) for entry in entries if (category := _category_of_name(entry.filed_as))]
    return signs[0] if len({category for category, _ in signs}) == 1 else None


def _by_wording(titles: Sequence[str], entries: Sequence[ChangelogEntry]) -> Sign | None:
    for place, texts in (("title", titles), ("changelog", [entry.text for entry in entries])):
        found = _category_of_wording(texts[0]) if texts else None
        if found:
            return found[0], f'the wording "{found[1]}" in the {place}'
    return None


def _by_patch(source: Sequence[FilePatch]) -> Sign:
    added = [line for file in source for line in file.lines("+")]
    removed = [line for file in source for line in file.lines("-")]
    if len(list(filter(_WARNS.search, added))) > len(list(filter(_WARNS.search, removed))):
        return "deprecation", "the patch, which adds a deprecation warning"
    names = sorted(_public_names(added) - _public_names(removed))
    if names:
        return "feature", f"the patch, which adds the public name {names[0]}"
    return "bug_fix", "the patch, which adds no public name"


def _public_names(lines: Sequence[str]) -> set[str]:
    return {match[1] for match in map(_PUBLIC.match, lines) if match}


def _category_of_name(name: str) -> Category | None:
    """The category of a whole label, heading or type: "type: bug" is a bug fix, and "not a bug" has none."""
    words = " ".join(re.findall(r"[a-z\d]+", _NAMESPACE.sub("", re.sub(r"(?<!\w):\w+:", "", name)).lower()))
    return next((category for category, pattern in _NAMES.items() if pattern.fullmatch(words)), None)


def _category_of_prefix(prefix: str) -> Category | None:
    """The category of the type of a conventional commit, such as "feat"."""
    return "other" if _CHORE.fullmatch(prefix) else _category_of_name(prefix)


def _category_of_wording(sentence: str) -> tuple[Category, str] | None:
    """The category that the wording of a title suggests, and the words that suggest it."""
    for category, pattern in (*_WORDING.items(), ("bug_fix", _FAULT)):
        match = pattern.search(sentence)
        if match:
            return category, match[0].strip()
    return None


def changelog_entries(file: FilePatch, content: str) -> Iterator[ChangelogEntry]:
    """The entries that a patch adds to a changelog. `content` is the file after the change."""
    path = file.paths[-1]
    lines = [line[:_LONGEST_LINE].rstrip() for line in content.split("\n")]
    added = [at for at in _added_line_numbers(file) if at < len(lines) and not _is_heading(lines, at)]
    # A fragment is named like 123.bugfix.rst, or lies in a folder of its type.
    parts = [*path.rpartition("/")[2].split(".")[1:], *path.split("/")[1:-1]]
    kind = next(filter(_category_of_name, parts), None)
    if kind:
        yield from (ChangelogEntry(kind, f'changelog fragment of type "{kind}"', lines[at].strip()) for at in added[:1])
        return
    # A line that continues an older entry is not a new entry.
    bullets = [at for at in added if _BULLET.match(lines[at].lstrip())]
    for at in bullets or (added[:1] if not file.lines("-") else []):
        heading = _heading_above(lines, at)
        yield ChangelogEntry(heading, f'changelog heading "{heading}"', _BULLET.sub("", lines[at].strip(), count=1))


def _added_line_numbers(file: FilePatch) -> list[int]:
    """The numbers of the new lines, counted from 0. Blank lines and lines that only moved are left out."""
    moved = {line.strip() for line in file.lines("-")} | {""}
    return [number for number, line in numbered_added_lines(file.text) if line.strip() not in moved]


def _heading_above(lines: Sequence[str], entry: int) -> str:
    for at in reversed(range(entry)):
        # A list item is a heading only for the items that are nested in it.
        sibling = _BULLET.match(lines[at]) and not lines[entry].startswith((" ", "\t"))
        if _is_heading(lines, at) and not (sibling or _RULE.fullmatch(lines[at])):
            return lines[at].strip("#*-+_: \t")
    return ""


def _is_heading(lines: Sequence[str], at: int) -> bool:
    line = lines[at]
    below = lines[at + 1] if at + 1 < len(lines) else ""
    if not line:
        return False
    if line.startswith("#") or _RULE.fullmatch(line) or _RULE.fullmatch(below):
        return True
    if _BULLET.match(line):
        return line.endswith(":") and not below.startswith(line[:2])
    return not line[0].isspace() and bool(
        _category_of_name(line) or _RELEASE.match(line) or re.fullmatch(r"\**[A-Z][\w -]{,30}:?\**:?", line)
    )

"""Profiles a candidate: the size of its fix, and its category from its labels, titles, changelog entry or patch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from freshbench.ecosystems.inline_tests import tree_with
from freshbench.formats.diffs import numbered_added_lines
from freshbench.git.history import Commit
from freshbench.git.repository import Repository, file_patches
from freshbench.mine import merge_markers
from freshbench.mine.licence import LicenceFinder
from freshbench.mine.split import FilePatch, is_changelog
from freshbench.model.change import Candidate, Category, Change, Profile, Size


def _compiled(patterns: Mapping[Category, str]) -> dict[Category, re.Pattern[str]]:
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

_RULE = re.compile(r"([-=~^+*#\"'])\1{2,}\s*")
_RELEASE = re.compile(r"\W*(?:version |release |v)?\d+\.\d|\W*(?:unreleased|development version)\W*$", re.IGNORECASE)
_BULLET = re.compile(r"[-*+] +")
_LONGEST_LINE = 300

Sign = tuple[Category, str]
"""A category, and in words what it was chosen from."""

_PREFIX = re.compile(r"[^\w\[]*(?:([a-z]+)(?:\([^)]*\))?!?:|\[([a-z]+)\])", re.IGNORECASE)
_PUBLIC = re.compile(r"(?: {4})?(?:async )?(?:def|class) ([A-Za-z]\w*)")
_WARNS = re.compile(r"\w*DeprecationWarning\b|@(?:\w+\.)?deprecated\b")
# For each label, the most source files and the most added or removed lines.
_SIZE_LIMITS: tuple[tuple[Literal["small", "medium"], int, int], ...] = (("small", 1, 20), ("medium", 4, 100))


class ChangelogEntry(NamedTuple):
    filed_as: str
    """The type of the news fragment, or the heading above the entry. Empty if there is neither."""
    where: str
    """Where `filed_as` was found, in words."""
    text: str
    """The entry's first line."""


def profile_of(
    repo: Repository, licences: LicenceFinder, change: Change, candidate: Candidate, commits: Sequence[Commit]
) -> Profile:
    """The profile from git alone. The most deliberate sign gives the category. `commits` are oldest first."""
    source = []
    entries: list[ChangelogEntry] = []
    span = change.base_commit, tree_with(repo, change, candidate, candidate.fix_patch)
    for paths, patch in file_patches(repo, span, renames=True).items():
        file = FilePatch(paths, "fix", patch.decode(errors="replace"))
        if not set(paths).isdisjoint(candidate.source_files):
            source.append(file)
        is_entry = paths[-1] in candidate.fix_files and is_changelog(paths[-1])
        content = repo.read(change.fix_commit, paths[-1]) if is_entry else None
        if content:
            entries += _changelog_entries(file, content.decode(errors="replace"))
    titles = [title[:_LONGEST_LINE] for title in _titles(commits)]
    sign = _by_prefix(titles) or _by_changelog_heading(entries) or _by_wording(titles, entries)
    category, why = sign or _by_patch(source)
    licence, where = licences.at(change.base_commit)
    return Profile(category=category, category_from=why, size=size_of(source), licence=licence, licence_from=where)


def with_labels(profile: Profile, labels: Sequence[str]) -> Profile:
    """The labels of the change's pull request and issues overrule every other sign of its category."""
    for category in _NAMES:
        for label in labels:
            if _category_of_name(label) == category:
                return profile.model_copy(update={"category": category, "category_from": f'label "{label}"'})
    return profile


def _titles(commits: Sequence[Commit]) -> list[str]:
    """The titles of the change. A merge's title stands for its branch, whose commits may only fix each other."""
    last = commits[-1]
    if last.is_merge:
        title = last.body.partition("\n")[0] if merge_markers.has_generated_subject(last) else last.subject
        if title and not title.startswith(("#", "See merge request")):
            return [title]
    return [commit.subject for commit in commits if not commit.is_merge]


def _by_prefix(titles: Sequence[str]) -> Sign | None:
    """Reads the type of a conventional commit, such as "feat"."""
    signs: list[Sign] = []
    for match in filter(None, map(_PREFIX.match, titles)):
        prefix = match[1] or match[2]
        category = "other" if _CHORE.fullmatch(prefix) else _category_of_name(prefix)
        if category:
            signs.append((category, f'commit prefix "{prefix}"'))
    # One commit of tests or documentation does not make the whole change a chore.
    decisive = [sign for sign in signs if sign[0] != "other" or len(signs) == len(titles)]
    return min(decisive, key=lambda sign: sign[0] == "other", default=None)


def _by_changelog_heading(entries: Sequence[ChangelogEntry]) -> Sign | None:
    """Gives no sign if the entries stand under headings of different categories."""
    signs = [(category, entry.where) for entry in entries if (category := _category_of_name(entry.filed_as))]
    return signs[0] if len({category for category, _ in signs}) == 1 else None


def _by_wording(titles: Sequence[str], entries: Sequence[ChangelogEntry]) -> Sign | None:
    for place, texts in (("title", titles), ("changelog", [entry.text for entry in entries])):
        for category, pattern in (*_WORDING.items(), ("bug_fix", _FAULT)):
            match = pattern.search(texts[0]) if texts else None
            if match:
                return category, f'the wording "{match[0].strip()}" in the {place}'
    return None


def _by_patch(source: Sequence[FilePatch]) -> Sign:
    added = [line for file in source for line in file.lines("+")]
    removed = [line for file in source for line in file.lines("-")]
    if len(list(filter(_WARNS.search, added))) > len(list(filter(_WARNS.search, removed))):
        return "deprecation", "the patch, which adds a deprecation warning"
    new, old = ({match[1] for match in map(_PUBLIC.match, lines) if match} for lines in (added, removed))
    if new - old:
        return "feature", f"the patch, which adds the public name {min(new - old)}"
    return "bug_fix", "the patch, which adds no public name"


def _category_of_name(name: str) -> Category | None:
    """The category of a whole label, heading or type: "type: bug" is a bug fix, and "not a bug" has none."""
    words = " ".join(re.findall(r"[a-z\d]+", _NAMESPACE.sub("", re.sub(r"(?<!\w):\w+:", "", name)).lower()))
    return next((category for category, pattern in _NAMES.items() if pattern.fullmatch(words)), None)


def _changelog_entries(file: FilePatch, content: str) -> Iterator[ChangelogEntry]:
    """The entries that a patch adds to a changelog. `content` is the file after the change."""
    path = file.paths[-1]
    lines = [line[:_LONGEST_LINE].rstrip() for line in content.split("\n")]
    moved_or_blank = {line.strip() for line in file.lines("-")} | {""}
    new = (at for at, line in numbered_added_lines(file.text) if line.strip() not in moved_or_blank)
    added = [at for at in new if at < len(lines) and not _is_heading(lines, at)]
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


def size_of(source: Sequence[FilePatch]) -> Size:
    added = sum(len(file.lines("+")) for file in source)
    removed = sum(len(file.lines("-")) for file in source)
    fitting = [label for label, files, lines in _SIZE_LIMITS if len(source) <= files and added + removed <= lines]
    return Size(
        files=len(source),
        hunks=sum(file.text.count("\n@@ ") for file in source),
        added=added,
        removed=removed,
        label=fitting[0] if fitting else "large",
    )

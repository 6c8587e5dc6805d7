"""Drafts a problem statement from a change's commit messages and its changelog entry."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.graph import Landing
from freshbench.mine.prose import clean
from freshbench.mine.roles import is_changelog
from freshbench.mine.split import FilePatch

# More than this is a release's notes or a reformatting, and describes other changes.
_LONGEST_ENTRY = 40
_MERGE_LINE = re.compile(r"Merged? (?:pull request|PR|commit|in \S+ \(|(?:remote-tracking )?branch|tag|#)")
_HOUSEKEEPING = re.compile(
    r"(?:fixup|squash|amend)! .*|\[pre-commit\.ci\].*"
    r"|(?:\w+(?:\(.*\))?: )?(?:"
    r"apply (?:suggestions?|review).*|address(?:ed)? .*(?:review|comments|feedback).*"
    r"|(?:update[ds]?|add(?:ed)?|fix(?:ed)?) (?:an? |the )?(?:\S+\.(?:py|md|rst|toml)|change ?log|changes"
    r"|news|history|tests?|docs|stubs?|typos?|lint\w*|formatting|typing|mypy|ci|coverage)"
    r"(?: entry| fragment| cases?)?|update|bump|fix|refine|simplify|tweaks?"
    r"|lint\w*|format(?:ting)?|clean ?up|changelog|tests?|pre-commit fixes|wip|nits?|typos?|black|ruff)",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"#+ .*|\W*(?:version |release |v)?\d+(?:\.\w+)+\W*(?:[\d-]+|unreleased|in development)?\W*"
    r"|\W*(?:unreleased|not released yet|released:? .*|next|features|bug ?fixes|fixe[sd]|added|changed)\W*",
    re.IGNORECASE,
)
_BULLET = re.compile(r"\n(?=[ \t]{0,3}[-*+] )")


class Draft(NamedTuple):
    text: str
    sources: tuple[str, ...]
    """"commit <id>" or "changelog <path>" for each text that added something. For auditors only."""


def draft(landing: Landing, files: Iterable[FilePatch]) -> Draft:
    said: list[str] = []
    sections: dict[str, str] = {}
    for source, text in _texts(landing, files):
        paragraphs = [_unsaid(paragraph, said) for paragraph in clean(text).split("\n\n")]
        if any(paragraphs):
            sections[source] = "\n\n".join(filter(None, paragraphs))
    if not sections and (subject := clean(landing.last.subject)) and not landing.last.is_merge:
        sections[f"commit {landing.last.oid}"] = subject  # a poor subject still beats none
    return Draft("\n\n".join(sections.values()), tuple(sections))


def _texts(landing: Landing, files: Iterable[FilePatch]) -> Iterator[tuple[str, str]]:
    if landing.last.is_merge:
        yield f"commit {landing.last.oid}", _title(landing.last)
    for commit in landing.commits:
        if not commit.is_merge:
            yield f"commit {commit.oid}", commit.message
    for file in files:
        if file.part == "fix" and is_changelog(file.paths[-1]):
            yield f"changelog {file.paths[-1]}", _entry(file)


def _title(merge: Commit) -> str:
    """A merge's message without the line that only names branches. A forge puts the title there."""
    generated = _MERGE_LINE.match(merge.subject) or messages.branch_merge(merge)
    return merge.message.partition("\n")[2] if generated else merge.message


def _entry(file: FilePatch) -> str:
    moved = {line.strip() for line in file.lines("-")} - {""}
    added = [line.rstrip() for line in file.lines("+") if line.strip() not in moved]
    if sum(map(bool, added)) > _LONGEST_ENTRY:
        return ""
    kept = [
        line
        for line, below in zip(added, [*added[1:], ""], strict=False)
        if not (_HEADING.fullmatch(line.strip()) or re.fullmatch(r"([-=~^+*])\1{2,}", below))
    ]
    return textwrap.dedent("\n".join(kept))


def _unsaid(paragraph: str, said: list[str]) -> str:
    """The items of a paragraph that tell something new. Adds them to `said`."""
    kept = []
    for item in _BULLET.split(paragraph):
        key = " " + " ".join(re.findall(r"\w+", item.casefold())) + " "
        if _HOUSEKEEPING.fullmatch(item.strip("-*+. \n")) or not item.strip():
            continue
        # A few words inside an earlier sentence may be a heading or a line of an example.
        if key.strip() and any(key in earlier if key.count(" ") > 3 else key == earlier for earlier in said):
            continue
        said.append(key)
        kept.append(item)
    return "\n".join(kept)

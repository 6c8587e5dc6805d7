"""Collects what was written about a change: its issues, its pull request, its commits and its changelog entry."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal

from freshbench.formats.lookup_keys import IsData, data_of
from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.roles import is_changelog
from freshbench.mine.split import FilePatch
from freshbench.model.change import Candidate, Change
from freshbench.model.dates import show
from freshbench.model.statement import Passage
from freshbench.model.tracker import Post
from freshbench.statement.blocks import Block, blocks, joined
from freshbench.statement.scrubbing import Repeated
from freshbench.statement.tidying import tidy
from freshbench.statement.wording import is_housekeeping, terms

# More than this is a release's notes or a reformatting, and describes other changes.
_LONGEST_ENTRY = 40
_FEWEST_REWORDED = 6
_MERGE_LINE = re.compile(r"Merged? (?:pull request|PR|commit|in \S+ \(|(?:remote-tracking )?branch|tag|#)")
_HEADING = re.compile(
    r"#+ .*|\W*(?:version |release |v)?\d+(?:\.\w+)+\W*(?:[\d-]+|unreleased|in development)?\W*"
    r"|\W*(?:unreleased|not released yet|released:? .*|next|features|bug ?fixes|fixe[sd]|added|changed)\W*",
    re.IGNORECASE,
)
_ENTRY = re.compile(r"\n(?=[-*+] )")
# A forge lists the commits that it squashes, each as a paragraph that starts with a star.
_SQUASHED = re.compile(r"\n\n\* (?=[^\n]*(?:\n\n|\Z))")
_EMOJI = re.compile(r"\A(?:(?::\w+:|[\u2190-\u2bff\ufe0f\u200d\U0001f000-\U0001faff]) *)+")
_TYPE = re.compile(
    r"^(?:(?:fix|feat|perf|bug(?:fix)?|enh)(?:\((?P<scope>[^()\n]+)\))?!?:|\[(?:bug|feature|request)\]:?) +",
    re.IGNORECASE,
)
# A text with such a title says of itself that it is not about what the software does.
_ASIDE = re.compile(r"(?:tests?|tst|docs?|ci|style|lint)(?:\([^()\n]*\))?: ", re.IGNORECASE)
_ASIDE_FRAGMENT = re.compile(r"\.(?:docs?|documentation|contrib|ci|tests?|internal|trivial)(?:\.\d+)?(?:\.\w+)?\Z")


def changelog_of(files: Iterable[FilePatch]) -> dict[str, str]:
    """The text that a change adds to each changelog or news fragment."""
    return {file.paths[-1]: _added(file) for file in files if file.part == "fix" and is_changelog(file.paths[-1])}


def gather(
    change: Change,
    candidate: Candidate,
    *,
    issues: Sequence[Post],
    pull_request: Post | None,
    commits: Sequence[tuple[Commit, Collection[str]]],
    changelog: Mapping[str, str],
    template: Collection[str],
) -> tuple[Passage, ...]:
    """The most wanted first. `commits` come with the paths that each changes."""
    is_data = data_of(candidate.test_patch)
    begun = change.solution_public_at or change.first_public_at
    found = [_post(issue, "issue", begun, change, is_data, template) for issue in issues]
    if pull_request:
        found.append(_post(pull_request, "pull request", change.landed_at, change, is_data, template))
    for commit, paths in commits:
        # A commit that only brings tests, documentation or the trunk says nothing of what is asked for.
        if (commit.is_merge and commit.oid == change.fix_commit) or not set(paths).isdisjoint(candidate.source_files):
            whole = commit.oid == change.fix_commit and change.kind != "series"
            own = () if whole else tuple(sorted(paths))
            texts = (tidy(part, is_data, template) for part in _parts(commit))
            found += [Passage(kind="commit", source=f"commit {commit.oid}", text=text, paths=own) for text in texts]
    for path, added in changelog.items():
        entries = () if _ASIDE_FRAGMENT.search(path) else (tidy(entry, is_data) for entry in _entries(added))
        found += [Passage(kind="changelog", source=f"changelog {path}", text=entry) for entry in entries]
    return tuple(passage for passage in found if passage.text or passage.note)


def draft(candidate: Candidate, passages: Sequence[Passage]) -> Candidate:
    """With all of the passages as its statement, which is what a change has until it is validated."""
    repeated = Repeated()
    texts = [(passage.source, joined(map(repeated.without, _without_chores(passage.text)))) for passage in passages]
    if not any(text for _, text in texts):
        texts = [(passage.source, passage.text) for passage in passages]
    statement = "\n\n".join(text for _, text in texts if text)
    sources = tuple(dict.fromkeys(source for source, text in texts if text))
    return candidate.model_copy(update={"statement": statement, "statement_sources": sources})


def _without_chores(text: str) -> Iterator[Block]:
    return (block for block in blocks(text) if block.kind != "prose" or not is_housekeeping(block.text))


def _post(
    post: Post,
    kind: Literal["issue", "pull request"],
    moment: datetime,
    change: Change,
    is_data: IsData,
    template: Collection[str],
) -> Passage:
    title, body = post.as_of(moment)
    text = ""
    if post.created_at > change.landed_at:
        note = "not used: it was opened after the fix had landed"
    elif kind == "pull request" and _is_aside(title or ""):
        note = "not used: its title says that it is about tests, documentation or tools"
    elif body is None:
        note = "not used: it was edited after the fix was begun, and the earlier text is not known"
    else:
        body = tidy(body, is_data, template, is_report=kind == "issue")
        text = f"{tidy(_without_type(title or ''), is_data)}\n\n{body}".strip("\n")
        known = f"as it read at {show(max(moment, post.created_at))}"
        note = known if post.edits_known else "as the file gives it; it may have been edited after the fix"
    return Passage(kind=kind, source=f"{kind} {post.ref}", text=text, note=note)


def _parts(commit: Commit) -> Iterator[str]:
    """Its message, without the line that only names branches and without squashed commits that only tidy up."""
    generated = commit.is_merge and (_MERGE_LINE.match(commit.subject) or messages.branch_merge(commit))
    message = commit.message.replace("\r\n", "\n")
    message = message.partition("\n")[2].strip() if generated else message
    first, *squashed = _SQUASHED.split(message) if messages.number(commit) else [message]
    squashed = [part for part in squashed if not is_housekeeping(_without_type(part).partition("\n")[0])]
    yield from (_without_type(part) for part in (first, *squashed) if not _is_aside(part))


def _is_aside(title: str) -> bool:
    return _ASIDE.match(_EMOJI.sub("", title)) is not None


def _without_type(title: str) -> str:
    """ "fix(parser): a hang" becomes "parser: a hang"."""
    return _TYPE.sub(lambda match: f"{match['scope']}: " if match["scope"] else "", _EMOJI.sub("", title))


def _added(file: FilePatch) -> str:
    """Without the older entries that it only moves or rewords."""
    moved = {line.strip() for line in file.lines("-")} - {""}
    older = [words for line in sorted(moved)[:_LONGEST_ENTRY] if len(words := terms(line)) >= _FEWEST_REWORDED]
    new = (line.rstrip() for line in file.lines("+") if line.strip() not in moved)
    added = [line for line in new if not any(len(words - terms(line)) <= len(words) // 5 for words in older)]
    return "" if sum(map(bool, added)) > _LONGEST_ENTRY else "\n".join(added)


def _entries(added: str) -> Iterator[str]:
    lines = added.split("\n")
    kept = [
        line
        for line, below in zip(lines, [*lines[1:], ""], strict=True)
        if not (_HEADING.fullmatch(line.strip()) or re.fullmatch(r"([-=~^+*])\1{2,}", below))
    ]
    for entry in _ENTRY.split(textwrap.dedent("\n".join(kept)).strip("\n")):
        bullet = re.match(r" *[-*+] +", entry)
        yield textwrap.dedent(" " * bullet.end() + entry[bullet.end() :]) if bullet else textwrap.dedent(entry)

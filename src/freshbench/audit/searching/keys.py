"""What would let a solver look the fix up: its commits, its pull request, a remote, other history."""

import re
from collections.abc import Iterator, Mapping, Set
from itertools import islice

from freshbench.audit.reading.lines import of_ids
from freshbench.audit.searching.base import Base
from freshbench.audit.searching.library import Document, Library
from freshbench.formats.answer import Answer
from freshbench.model.audit import Finding

KEY = "look-up key"
SHORTEST_ID = 7
_REMOTE = r"^\s*(push)?url\s*=|\tclone: from |\t(fetch|pull)\b.* (\S+://|\S+@\S+:|\.*/)"


def ids(answer: Answer) -> dict[int, bytes]:
    """Each way to shorten a commit of the fix. One of digits alone could be any number."""
    short = (commit[:size] for commit in answer.fix_commits for size in range(SHORTEST_ID, len(commit) + 1))
    return {int(of_ids([one.encode()])[0]): one.encode() for one in short if not one.isdigit() or len(one) >= 12}


def in_names(answer: Answer) -> str:
    """A pattern for paths, refs and an image's settings. Elsewhere a number means too many things."""
    short = [commit[: 12 if commit[:SHORTEST_ID].isdigit() else SHORTEST_ID] for commit in answer.fix_commits]
    patterns = [rf"(?<![0-9a-f]){re.escape(one)}[0-9a-f]*" for one in short]
    if answer.pull_number:
        project = re.escape(answer.project.rpartition("/")[2]) or "pr"
        lead = rf"(?:#|\b(?:pulls?|pr|merge-requests)(?:[-_ ]?(?:number|id))?[-_/=: ]?|(?<![a-z]){project}[-_])"
        patterns.append(rf"{lead}{re.escape(answer.pull_number)}(?![0-9a-z]|\.\d)")
    return f"(?i){'|'.join(patterns) or '(?!)'}"


def keys(library: Library, answer: Answer, base: Base, held: Mapping[Document, Set[int]]) -> Iterator[Finding]:
    wanted = ids(answer)
    for document, found in held.items():
        if named := [wanted[mark] for mark in found & wanted.keys()]:
            yield document.finding(KEY, [max(named, key=len)], "A commit of the fix:")
    pattern, folders = re.compile(in_names(answer)), set()
    for document in library.named(pattern.pattern):
        match = pattern.search(document.path)
        if match and (folder := document.path[: match.end()]) not in folders:
            folders.add(folder)
            yield document.finding(KEY, [], f"Its path names the fix: {match[0]}")
    for document in base.in_git("HEAD|FETCH_HEAD|packed-refs|config|logs/.*"):
        if answer.pull_number and (named := _lines(document, pattern.pattern)):
            yield document.finding(KEY, named)
        if remotes := _lines(document, r"\S" if document.path.endswith("FETCH_HEAD") else _REMOTE):
            yield document.finding("remote", remotes)


def other_history(base: Base) -> Iterator[Finding]:
    """One finding for each pack, or folder of loose objects."""
    stores: dict[tuple[str, str], list[Document]] = {}
    for one in base.other_commits() if base.commit else ():
        store = one.path if one.chain[-1][0] == "pack" else one.path.rsplit("/", 2)[0]
        stores.setdefault((one.source.origin.name, store), []).append(one)
    for commits in stores.values():
        some = ", ".join(one.chain[-1][1].split()[1][:12] for one in islice(commits, 5))
        note = f"Commits here that are no ancestors of {base.commit}: {len(commits)}, such as {some}."
        yield commits[0].finding("other history", [], note)


def _lines(document: Document, pattern: str) -> list[bytes]:
    return [line.encode() for line in document.text.splitlines() if re.search(pattern, line)]

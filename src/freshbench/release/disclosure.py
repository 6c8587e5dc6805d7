"""Which tasks would give another task's answer away, through their snapshots or their rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from freshbench.formats.diffs import Line, hunk_lines
from freshbench.git import GitError, Repository
from freshbench.git.history import resolve
from freshbench.model.task import Task

# Lengths are in characters, without white space.
SHORTEST_PASSAGE = 40
TELLING_ALONE = 80
"""Added lines that are shorter than this count only between the lines that surround them."""
CONTEXT_LINES = 2


class Showing(NamedTuple):
    """Task ids."""

    proven: set[str]
    unknown: set[str]
    """Tasks of the same repository whose history no clone has."""
    later: set[str]
    """Those of `unknown` that landed after the answer was first public."""


class Disclosure:
    """Ancestry decides, since a merged branch can be older or newer than its dates suggest.

    A cherry-pick or a rewritten history has the answer under another commit, so its text is searched for too.
    """

    def __init__(self, tasks: Iterable[Task], clones: Iterable[Repository], heads: Mapping[str, str] | None = None):
        """`heads` has, by task id, the single commit of a snapshot without history."""
        self.tasks, self._clones, self._heads = list(tasks), list(clones), heads or {}
        self._found: dict[str, Showing] = {}

    def of(self, private: Task) -> Showing:
        if private.id not in self._found:
            self._found[private.id] = self._search(private)
        return self._found[private.id]

    def suspects(self, private: Task) -> set[str]:
        """The tasks that must not be public while `private` is private."""
        showing = self.of(private)
        return showing.proven | showing.later

    def _search(self, private: Task) -> Showing:
        graphs = [graph for graph in self._graphs if graph.is_related_to(private)]
        home = next((graph.repo for graph in graphs if graph.repo.commit(private.change.base_commit)), None)
        passages = _passages(private, home)
        proven = {name for graph in graphs for name in graph.showing(private, passages)}
        others = [task for task in self.tasks if task.id != private.id]
        for task in others:
            has_commit = not {task.change.base_commit, *task.change.commits}.isdisjoint(private.change.commits)
            texts = self._patch_texts[task.id]
            if has_commit or any(_holds(texts.get(path, b""), own) for path, own in passages.items()):
                proven.add(task.id)
        settled = proven.union(*(graph.known for graph in graphs))
        unknown = [task for task in others if task.repo == private.repo and task.id not in settled]
        since = private.change.solution_public_at or private.change.first_public_at
        later = {task.id for task in unknown if task.change.landed_at >= since}
        return Showing(proven - {private.id}, {task.id for task in unknown}, later)

    @cached_property
    def _graphs(self) -> list["_Graph"]:
        graphs = []
        for clone in self._clones:
            # A mirror whose clone has gone knows no commit.
            with suppress(GitError):
                graphs.append(_Graph(clone, self.tasks, self._heads))
        return graphs

    @cached_property
    def _patch_texts(self) -> dict[str, dict[str, bytes]]:
        """By task id and path, both sides of every hunk."""
        texts: dict[str, dict[str, bytes]] = {task.id: defaultdict(bytes) for task in self.tasks}
        for task in self.tasks:
            for path, lines in _hunks(task):
                for other_side in (b"+", b"-"):
                    texts[task.id][path] += _squeezed(line for line in lines if line.sign != other_side) + b"\n"
        return texts


class _Graph:
    """The history that one clone has of the tasks."""

    def __init__(self, repo: Repository, tasks: Sequence[Task], heads: Mapping[str, str]) -> None:
        self.repo = repo
        ends = [(task, commit) for task in tasks for commit in (task.change.base_commit, task.change.fix_commit)]
        ends += [(task, heads[task.id]) for task in tasks if task.id in heads]
        present = resolve(repo, (commit for _, commit in ends))
        self._ends = [(task, commit) for task, commit in ends if commit in present]
        self.known = {task.id for task in tasks if task.change.base_commit in present}
        self._tips = "".join(f"{commit}\n" for commit in present)
        self._children = defaultdict(list)
        for row in repo.text("rev-list", "--parents", "--stdin", stdin=self._tips.encode()).splitlines():
            commit, *parents = row.split()
            for parent in parents:
                self._children[parent].append(commit)

    def is_related_to(self, private: Task) -> bool:
        """A fork has the same commits under another name."""
        return private.change.base_commit in self._children or any(task.repo == private.repo for task, _ in self._ends)

    def showing(self, private: Task, passages: Mapping[str, Sequence[bytes]]) -> set[str]:
        reached = {*private.change.commits, *self._copies(private, passages)}
        pending = list(reached)
        while pending:
            new = set(self._children.get(pending.pop(), ())) - reached
            reached |= new
            pending += new
        return {task.id for task, commit in self._ends if commit in reached}

    def _copies(self, private: Task, passages: Mapping[str, Sequence[bytes]]) -> Iterator[str]:
        """The commits that write the answer's text. The task's own past cannot hold it."""
        if not passages:
            return
        base = private.change.base_commit
        revisions = self._tips + (f"^{base}\n" if self.repo.commit(base) else "")
        commits = self.repo.text("rev-list", "--full-history", "--stdin", "--", *passages, stdin=revisions.encode())
        for name, content in self.repo.blobs(f"{commit}:{path}" for commit in commits.split() for path in passages):
            commit, _, path = name.partition(":")
            if content and _holds(b"".join(content.split()), passages[path]):
                yield commit


def _hunks(task: Task) -> Iterator[tuple[str, list[Line]]]:
    if task.candidate:
        yield from hunk_lines(f"{task.candidate.fix_patch}\n{task.candidate.test_patch}".encode(errors="replace"))


def _passages(task: Task, home: Repository | None) -> dict[str, list[bytes]]:
    """By path, the text that the fix and the tests add. `home` is a clone that has the base commit."""
    files = (*task.candidate.source_files, *task.candidate.test_files) if task.candidate else ()
    # Names go to git one to a line.
    paths = {f"{task.change.base_commit}:{path}": path for path in files if path.isprintable()}
    blobs = home.blobs(paths) if home else ((name, None) for name in paths)
    at_base = {paths[name]: b"".join((content or b"").split()) for name, content in blobs}
    passages = defaultdict(list)
    for path, lines in _hunks(task):
        if path not in at_base:
            continue
        after, start = [line for line in lines if line.sign != b"-" and line.text.strip()], 0
        for sign, run in groupby(after, key=lambda line: line.sign):
            end = start + len(list(run))
            passage = _squeezed(after[start:end])
            # Without the base, lines that the change copies within its file could pass for new.
            if len(passage) < TELLING_ALONE or home is None:
                passage = _squeezed(after[max(start - CONTEXT_LINES, 0) : end + CONTEXT_LINES])
            is_old = passage in at_base[path] or passage in _squeezed(line for line in lines if line.sign != b"+")
            if sign == b"+" and len(passage) >= SHORTEST_PASSAGE and not is_old:
                passages[path].append(passage)
            start = end
    return dict(passages)


def _holds(text: bytes, passages: Sequence[bytes]) -> bool:
    """Whether it has at least half of what a change adds to one file."""
    return 2 * sum(len(passage) for passage in passages if passage in text) >= sum(map(len, passages))


def _squeezed(lines: Iterable[Line]) -> bytes:
    return b"".join(word for line in lines for word in line.text.split())

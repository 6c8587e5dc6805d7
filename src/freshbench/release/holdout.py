"""Chooses the holdout, a release's private tasks, and finds the tasks whose snapshots or rows would leak one.

A release commits to its holdout with salted digests, so that anyone can check the holdout once it is revealed.
"""

import hashlib
import hmac
import re
import shutil
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from freshbench.formats.diffs import DiffLine, hunk_lines
from freshbench.git.history import resolve
from freshbench.git.mirror import empty_mirror
from freshbench.git.repository import GitError, Repository
from freshbench.model.audit import Finding
from freshbench.model.errors import InputError
from freshbench.model.record import Value, digest_of
from freshbench.model.snapshot import TESTBED
from freshbench.model.task import CandidateTask, Task, ValidTask
from freshbench.release.bundle import collect_layers
from freshbench.release.manifest import Manifest, Release
from freshbench.release.series import ReleaseSeries
from freshbench.sandbox import Layers
from freshbench.sandbox.oci import Blob


class WaitingTask(Value):
    """An accepted task that joins a release once these holdouts are revealed."""

    id: str
    repo: str
    holdouts: tuple[str, ...]


class HoldoutPlanner:
    """Says which of the `offered` tasks the next release must keep back. `current` is every record of the workspace."""

    def __init__(self, current: Sequence[Task], offered: Sequence[ValidTask], series: ReleaseSeries) -> None:
        self._current = current
        self._offered = offered
        self._series = series
        self._unrevealed = {held.manifest.version: held.tasks for held, revealed in series.private if not revealed}

    def require_holdouts_private(self) -> None:
        """A holdout that a published task leaks is no secret, and a new release must not vouch for it."""
        for version, tasks in self._unrevealed.items():
            for task in tasks:
                leaking = self._search.leaks_of(task).certain & self._published.keys()
                if leaking:
                    raise InputError(
                        f"The holdout of {version} is not private: "
                        f"the published task {min(leaking)} contains the fix or the tests of {task.id}.",
                        f"Run `freshbench reveal {version} --out DIR`, and publish again. "
                        "Treat scores on that holdout as scores on public tasks.",
                    )

    def waiting(self, version: str = "", new_holdout: Sequence[ValidTask] = ()) -> list[WaitingTask]:
        """The offered tasks that would leak an unrevealed holdout, or the new holdout of `version`."""
        blocked = {name: self._search.suspects(*tasks) for name, tasks in self._unrevealed.items()}
        if new_holdout:
            blocked[version] = self._search.suspects(*new_holdout) - {task.id for task in new_holdout}
        waiting = []
        for task in sorted(self._offered, key=lambda task: task.id):
            holdouts = tuple(name for name in blocked if task.id in blocked[name])
            if holdouts:
                waiting.append(WaitingTask(id=task.id, repo=task.repo, holdouts=holdouts))
        return waiting

    def leaked_by(self, planned: Set[str]) -> Callable[[ValidTask], Set[str]]:
        """A function that gives the published or `planned` tasks that would leak a task."""
        public = planned | self._published.keys()
        return lambda task: self._search.suspects(task) & public

    @cached_property
    def _published(self) -> dict[str, Task]:
        if self._series.latest is None:
            return {}
        revealed = [holdout for holdout, is_revealed in self._series.private if is_revealed]
        tasks: list[Task] = [task for release in (*self._series.releases(), *revealed) for task in release.tasks]
        # The release that had a retired task may have been moved away.
        retired = {entry.fix_commit for entry in self._series.latest.manifest.retired}
        tasks += [task for task in self._current if task.change.key in retired]
        return {task.id: task for task in tasks}

    @cached_property
    def _search(self) -> "HoldoutLeakSearch":
        tasks = self._published | {task.id: task for task in self._offered}
        return HoldoutLeakSearch(tasks.values(), self._series.mirrors())


def salt_of(secret: str, version: str, task_id: str) -> str:
    """Without a salt, anyone who rebuilt a task from the public history could confirm that it is held out."""
    return hmac.new(secret.encode(), f"holdout {version} {task_id}".encode(), hashlib.sha256).hexdigest()


def pick_holdout(
    tasks: Sequence[ValidTask], share: float, secret: str, version: str, leaked_by: Callable[[ValidTask], Set[str]]
) -> list[ValidTask]:
    """A `share` of the tasks, at least one and never all, such that no task outside the holdout leaks one inside.

    Each repository therefore gives the end of its history, in proportion to its size. The secret breaks ties, with
    other salts than the ones that are revealed later.
    """
    if len(tasks) < 2:
        return []
    count = min(max(round(share * len(tasks)), 1), len(tasks) - 1)
    ordered = sorted(tasks, key=lambda task: salt_of(secret, f"{version} order", task.id))
    by_id = {task.id: task for task in ordered}
    repo_sizes = Counter(task.repo for task in tasks)

    def group_of(task: ValidTask) -> set[str]:
        """The task, the tasks that leak it, the tasks that leak those, and so on."""
        group = {task.id}
        pending = [task]
        while pending and group <= by_id.keys():
            new = leaked_by(pending.pop()) - group
            group |= new
            pending += [by_id[task_id] for task_id in new if task_id in by_id]
        return group

    def private_share_after(step: set[str]) -> float:
        """The part of the step's repository that would be private."""
        repo = by_id[min(step)].repo
        return sum(by_id[task_id].repo == repo for task_id in held | step) / repo_sizes[repo]

    groups = [group for group in map(group_of, ordered) if group < by_id.keys()]
    held = set[str]()
    while len(held) < count:
        steps = [group - held for group in groups if not group <= held and len(group | held) < len(tasks)]
        if not steps:
            break
        fewest = min(map(len, steps))
        if held and len(held) + fewest > count:
            break
        held |= min((step for step in steps if len(step) == fewest), key=private_share_after)
    return [task for task in ordered if task.id in held]


def commitments(holdout: Manifest) -> tuple[str, ...]:
    """The salted digests that the public manifest lists."""
    return tuple(sorted(digest_of(holdout.salts.get(entry.id), entry.stable) for entry in holdout.tasks))


def commitment_faults(public: Manifest, holdout: Manifest) -> Iterator[Finding]:
    """Every committed task must be revealed, or a maintainer could keep back the tasks that spoil a score."""
    committed = set(public.holdout)
    revealed = set(commitments(holdout))
    if holdout.holdout_of != public.named:
        yield Finding(kind="holdout", location="holdout_of", evidence=f"It is not the holdout of {public.version}.")
    for digest in sorted(committed - revealed):
        yield Finding(kind="holdout", location=digest, evidence="No revealed task has this digest of the manifest.")
    for digest in sorted(revealed - committed):
        yield Finding(kind="holdout", location=digest, evidence="The manifest has no digest of this revealed task.")


def named_in_manifest(public: Manifest, holdout: Release) -> Iterator[Finding]:
    """A finding for each private task whose id or commit the public manifest lists."""
    named = {*public.left_out, *public.corrected, *(entry.id for entry in public.tasks)}
    for entry in public.retired:
        named |= {entry.id, entry.fix_commit}
    for task in holdout.tasks:
        if task.id in named or task.change.key in named:
            yield Finding(kind="holdout", location=task.id, evidence=f"The manifest of {public.version} names it.")


# Lengths are in characters, without white space.
MIN_PASSAGE = 40
MIN_PASSAGE_WITHOUT_CONTEXT = 80
"""Added lines that are shorter than this are searched for together with the lines around them."""
CONTEXT_LINES = 2

_PACK = re.compile(rf"/?{TESTBED[1:]}/\.git/objects/pack/(pack-[0-9a-f]{{40}}\.(?:pack|idx))")
_BRANCH = f"{TESTBED[1:]}/.git/refs/heads/main"


class HoldoutLeaks(NamedTuple):
    """The ids of the tasks that leak, or may leak, one private task."""

    certain: set[str]
    unknown: set[str]
    """Tasks of the same repository whose history is in no clone."""
    likely: set[str]
    """The unknown tasks that landed after the private task's solution was first public."""


class HoldoutLeakSearch:
    """Git ancestry decides, because a merged branch can be older or newer than its dates suggest.

    A cherry-pick or a rewritten history has the answer under another commit, so its text is searched for too.
    """

    def __init__(self, tasks: Iterable[Task], clones: Iterable[Repository], heads: Mapping[str, str] | None = None):
        """`heads` gives, by task id, the single commit of a snapshot that has no history."""
        self._tasks = list(tasks)
        self._clones = list(clones)
        self._heads = heads or {}
        self._cache: dict[str, HoldoutLeaks] = {}

    def leaks_of(self, private: ValidTask) -> HoldoutLeaks:
        if private.id not in self._cache:
            self._cache[private.id] = self._search(private)
        return self._cache[private.id]

    def suspects(self, *private: ValidTask) -> set[str]:
        """The tasks that must not be public while these tasks are private."""
        suspects = set[str]()
        for leaks in map(self.leaks_of, private):
            suspects |= leaks.certain | leaks.likely
        return suspects

    def _search(self, private: ValidTask) -> HoldoutLeaks:
        graphs = [graph for graph in self._graphs if graph.is_related_to(private)]
        clone = next((graph.repo for graph in graphs if graph.repo.commit(private.change.base_commit)), None)
        passages = _added_passages(private, clone)
        certain = {task_id for graph in graphs for task_id in graph.tasks_containing(private, passages)}
        others = [task for task in self._tasks if task.id != private.id]
        for task in others:
            has_commit = not {task.change.base_commit, *task.change.commits}.isdisjoint(private.change.commits)
            texts = self._patch_texts[task.id]
            if has_commit or any(_contains(texts.get(path, b""), added) for path, added in passages.items()):
                certain.add(task.id)
        searched = certain.union(*(graph.known_tasks for graph in graphs))
        unknown = [task for task in others if task.repo == private.repo and task.id not in searched]
        likely = {task.id for task in unknown if task.change.landed_at >= private.change.solution_public_at}
        return HoldoutLeaks(certain - {private.id}, {task.id for task in unknown}, likely)

    @cached_property
    def _graphs(self) -> list["_CommitGraph"]:
        graphs = []
        for clone in self._clones:
            # A mirror whose source clone has been deleted knows no commit.
            with suppress(GitError):
                graphs.append(_CommitGraph(clone, self._tasks, self._heads))
        return graphs

    @cached_property
    def _patch_texts(self) -> dict[str, dict[str, bytes]]:
        """By task id and path, the old and the new side of every hunk."""
        texts: dict[str, dict[str, bytes]] = {task.id: defaultdict(bytes) for task in self._tasks}
        for task in self._tasks:
            for path, lines in _hunks(task):
                for skipped_sign in (b"+", b"-"):
                    texts[task.id][path] += _without_spaces(line for line in lines if line.sign != skipped_sign) + b"\n"
        return texts


class _CommitGraph:
    """The history of the tasks, as far as one clone has it."""

    def __init__(self, repo: Repository, tasks: Sequence[Task], heads: Mapping[str, str]) -> None:
        self.repo = repo
        tips = [(task, commit) for task in tasks for commit in (task.change.base_commit, task.change.fix_commit)]
        tips += [(task, heads[task.id]) for task in tasks if task.id in heads]
        present = resolve(repo, (commit for _, commit in tips))
        self.known_tasks = {task.id for task in tasks if task.change.base_commit in present}
        self._tips = [(task, commit) for task, commit in tips if commit in present]
        self._revisions = "".join(f"{commit}\n" for commit in present)
        self._children = defaultdict(list)
        for row in repo.text("rev-list", "--parents", "--stdin", stdin=self._revisions.encode()).splitlines():
            commit, *parents = row.split()
            for parent in parents:
                self._children[parent].append(commit)

    def is_related_to(self, private: ValidTask) -> bool:
        """A fork has the same commits under another repository name."""
        return private.change.base_commit in self._children or any(task.repo == private.repo for task, _ in self._tips)

    def tasks_containing(self, private: ValidTask, passages: Mapping[str, Sequence[bytes]]) -> set[str]:
        """The tasks that descend from a commit of the private task, or from a copy of one."""
        reached = {*private.change.commits, *self._copies(private, passages)}
        pending = list(reached)
        while pending:
            new = set(self._children.get(pending.pop(), ())) - reached
            reached |= new
            pending += new
        return {task.id for task, commit in self._tips if commit in reached}

    def _copies(self, private: ValidTask, passages: Mapping[str, Sequence[bytes]]) -> Iterator[str]:
        """The commits that write the answer's text. The private task's own ancestors are skipped."""
        if not passages:
            return
        base = private.change.base_commit
        revisions = self._revisions + (f"^{base}\n" if self.repo.commit(base) else "")
        commits = self.repo.text("rev-list", "--full-history", "--stdin", "--", *passages, stdin=revisions.encode())
        for name, content in self.repo.blobs(f"{commit}:{path}" for commit in commits.split() for path in passages):
            commit, _, path = name.partition(":")
            if content and _contains(b"".join(content.split()), passages[path]):
                yield commit


def _hunks(task: Task) -> Iterator[tuple[str, list[DiffLine]]]:
    if isinstance(task, CandidateTask):
        yield from hunk_lines(f"{task.candidate.fix_patch}\n{task.candidate.test_patch}".encode(errors="replace"))


def _added_passages(task: ValidTask, clone: Repository | None) -> dict[str, list[bytes]]:
    """By path, the text that the fix and the tests add. `clone` has the base commit."""
    shared = task.candidate.shared_files
    # Git reads one name from each line.
    paths = {f"{task.change.base_commit}:{path}": path for path in task.candidate.changed_code if path.isprintable()}
    blobs = clone.blobs(paths) if clone else ((name, None) for name in paths)
    at_base = {paths[name]: b"".join((content or b"").split()) for name, content in blobs}
    passages = defaultdict(list)
    for path, lines in _hunks(task):
        if path not in at_base:
            continue
        old_side = _without_spaces(line for line in lines if line.sign != b"+")
        new_lines = [line for line in lines if line.sign != b"-" and line.text.strip()]
        start = 0
        for sign, run in groupby(new_lines, key=lambda line: line.sign):
            end = start + len(list(run))
            passage = _without_spaces(new_lines[start:end])
            # Without the base commit, lines that the change copies within its file could pass for new.
            # But in a file that both patches edit, the other one may have changed the context.
            if len(passage) < MIN_PASSAGE_WITHOUT_CONTEXT or (clone is None and path not in shared):
                passage = _without_spaces(new_lines[max(start - CONTEXT_LINES, 0) : end + CONTEXT_LINES])
            is_old = passage in at_base[path] or passage in old_side
            if sign == b"+" and len(passage) >= MIN_PASSAGE and not is_old:
                passages[path].append(passage)
            start = end
    return dict(passages)


def _contains(text: bytes, passages: Sequence[bytes]) -> bool:
    """Whether the text has at least half of what a change adds to one file."""
    return 2 * sum(len(passage) for passage in passages if passage in text) >= sum(map(len, passages))


def _without_spaces(lines: Iterable[DiffLine]) -> bytes:
    return b"".join(word for line in lines for word in line.text.split())


def history_from_snapshots(
    tasks: Sequence[ValidTask], layer_folders: Sequence[Path], bundles: Sequence[Path], scratch: Path
) -> tuple[Repository, dict[str, str]]:
    """For an auditor with no clone: a repository with the objects of all snapshots at hand, and each task's HEAD."""
    stacks = {task.id: [layer for layer in task.snapshot.stack.layers if layer.writable] for task in tasks}
    wanted = {layer.digest: Blob(sha256=layer.digest, size=layer.size) for stack in stacks.values() for layer in stack}
    layers = Layers(scratch / "layers")
    collect_layers(wanted, layer_folders, bundles, layers)
    repo = empty_mirror(scratch / "history.git")
    head_of = cache(lambda digest: _copy_packs(layers.path(digest), repo))
    heads = {}
    for task_id, stack in stacks.items():
        if layers.has(*stack):
            for head in filter(None, (head_of(layer.digest) for layer in stack)):
                heads[task_id] = head
    return repo, heads


def _copy_packs(layer: Path, repo: Repository) -> str | None:
    """Returns the commit that the layer checks out, if any."""
    head = None
    with tarfile.open(layer) as archive:
        for member in archive:
            pack = _PACK.fullmatch(member.name)
            content = archive.extractfile(member) if member.isreg() else None
            if content and pack:
                with (repo.git_dir / "objects/pack" / pack[1]).open("wb") as file:
                    shutil.copyfileobj(content, file)
            elif content and member.name.lstrip("/") == _BRANCH:
                head = content.read(40).decode(errors="replace")
    return head

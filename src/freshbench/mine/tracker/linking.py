"""Ties each change to its pull request and its issues, and says how much of that is known."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from freshbench.git import Repository
from freshbench.git.history import Commit, read_history
from freshbench.mine import messages
from freshbench.mine.tracker import naming
from freshbench.mine.tracker.found import Found
from freshbench.mine.tracker.holdings import Held, Holdings
from freshbench.mine.tracker.naming import Named
from freshbench.mine.tracker.references import References, calls_it_a_pull_request
from freshbench.mine.tracker.spelling import Spelling
from freshbench.model.freshness import PublicDate
from freshbench.model.tracker import ForgeFacts, Harvest, Missing, Post, PullCommit, PullRequest, Ref, Tracker, Tracking

# A forge rebases as it merges, or as a merge queue starts. A copy from another day is a cherry-pick.
_AT_MERGE = timedelta(days=1)


class Work(NamedTuple):
    commits: Sequence[Commit]
    """The change's own. The last one landed it."""
    branch: Sequence[Commit]
    """Those of the pull request's ref in the clone, if it was squashed."""
    changelog: Mapping[str, str]
    """The added text, by path."""
    number: str | None
    """The pull request's number as git tells it. It may really be an issue's."""
    landed_at: datetime


class Linked(NamedTuple):
    tracking: Tracking
    sightings: list[PublicDate]
    pull_request: PullRequest | None
    """The one that landed it."""
    issues: list[Post]
    """Its own, strongest link first."""


class Linker:
    """Harvests each tracker. With none, it still tells which issues a change names."""

    def __init__(self, trackers: Sequence[Tracker], *, name: str, since: datetime) -> None:
        self.harvests = [tracker.harvest(since) for tracker in trackers]
        self.look_ups: list[Harvest] = []
        self.licence = next((harvest.licence for harvest in self.harvests if harvest.licence), None)
        self._read = {at: trackers[at] for at, harvest in enumerate(self.harvests) if harvest.state != "not read"}
        names = [name, *(known for harvest in self.harvests for known in harvest.names)]
        keys = [post.ref.key for harvest in self.harvests for post in harvest.issues if "-" in post.ref.key]
        spelling = Spelling(names, keys)
        self._references = References(spelling)
        self._holdings = Holdings(spelling)
        for at, harvest in enumerate(self.harvests):
            self._holdings.add(at, harvest)

    def forge_facts(self, repo: Repository, tip: str) -> ForgeFacts:
        """For the `MiningRequest`. Call it before `link`, whose look-ups add pull requests."""
        rebased_from = {}
        merged_as = {}
        for oid, commit in read_history(repo, tip).items() if self._holdings.has_merged_pulls else ():
            number = self.rebased_in(commit)
            if number:
                rebased_from[oid] = number
            pulls = self._holdings.merged_as(oid)
            if pulls:
                merged_as[oid] = tuple(map(_number, pulls))
        return ForgeFacts(rebased_from=rebased_from, merged_as=merged_as, licence=self.licence)

    def rebased_in(self, commit: Commit) -> str | None:
        """The number of the pull request that this commit was rebased or fast-forwarded from."""
        pulls = [pull for pull, theirs in self._holdings.copies(commit) if _rebased(commit, pull, theirs)]
        nearest = min(pulls, key=lambda pull: abs(pull.merged_at - commit.committer.at), default=None)
        return _number(nearest.ref) if nearest else None

    def link(self, works: Sequence[Work]) -> list[Linked]:
        asked: set[Ref] = set()
        # An answer may be a pull request, which names issues in its turn.
        while wanted := dict.fromkeys(ref for work in works for ref in self._wanted(work) if ref not in asked):
            asked.update(wanted)
            for at, tracker in self._read.items():
                if refs := [ref for ref in wanted if not self._holdings.holds(at, ref)]:
                    self.look_ups.append(tracker.look_up(refs))
                    self._holdings.add(at, self.look_ups[-1])
        return [self._linked(work) for work in works]

    def _wanted(self, work: Work) -> Iterator[Ref]:
        own = self._own_pull(work)
        if own:
            yield own.ref
        for named in self._named(work, own).values():
            yield named.ref
            yield from (inherited.ref for inherited in self._inherited(named))

    def _own_pull(self, work: Work) -> Named | None:
        """It need not be one that a tracker has."""
        last = work.commits[-1]
        # Inside a merge lie the merge commits of other pull requests, which only give dates.
        for commit in [last] if last.is_merge else reversed(work.commits):
            if refs := self._holdings.merged_as(commit.oid):
                ref = min(refs, key=lambda ref: _number(ref) != work.number)
                return Named(ref, f"merge commit {commit.oid[:12]}")
        if not (number := work.number or self.rebased_in(last)):
            return None
        found_by = f"number of {last.oid[:12]}" if work.number else f"rebased commit {last.oid[:12]}"
        merge_request = Ref(key=f"!{number}")
        if self._holdings.posts(merge_request) and (not work.number or merge_request.key in last.message):
            return Named(merge_request, found_by)
        return Named(Ref(key=number), found_by)

    def _named(self, work: Work, own: Named | None) -> dict[Ref, Named]:
        """What the change names as its own, apart from the pull request that landed it."""
        named: dict[Ref, Named] = {}
        for one in self._namings(work, own):
            ref = self._holdings.own(one.ref)
            if own is None or ref != own.ref or self._is_issue(work, ref):
                named.setdefault(ref, one._replace(ref=ref))
        return named

    def _namings(self, work: Work, own: Named | None) -> Iterator[Named]:
        pulls = [held.post for held in self._pulls(own)]
        commits = [*reversed(work.commits), *work.branch]
        fixes = [*([f"#{_number(own.ref)}"] if own else []), *(commit.oid for commit in commits)]
        for pull in pulls:
            yield from naming.by_tracker(pull)
        for fix, held in self._holdings.fixed_by(fixes):
            yield Named(held.ref, f"{held.source}, which says that {fix[:12]} fixed it")
        for pull in pulls:
            yield from naming.by_keywords(self._references, pull)
        yield from naming.by_commits(self._references, commits)
        for pull in pulls:
            yield from naming.by_title(self._references, pull)
        if own and self._holdings.posts(own.ref) and not calls_it_a_pull_request(commits[0].message, own.ref.key):
            yield own
        yield from naming.by_changelog(self._references, work.changelog, own.ref.key if own else None)
        yield from naming.by_branch(self._references, commits[0])

    def _is_issue(self, work: Work, ref: Ref) -> bool:
        """Whether the number that git took for the pull request's is an issue's."""
        if self._holdings.posts(ref):
            return not self._holdings.is_pull_request(ref)
        last = work.commits[-1]
        return not messages.lands_pull_request(last) and ref in self._references.closed(last.message)

    def _pulls(self, own: Named | None) -> list[Held]:
        return [held for held in self._holdings.posts(own.ref) if held.post.kind == "pull request"] if own else []

    def _linked(self, work: Work) -> Linked:
        own = self._own_pull(work)
        pulls = self._pulls(own)
        found = Found()
        if own:
            for held in pulls:
                found.add(held, own.found_by)
        issues = []
        for ref, named in self._named(work, own).items():
            for one in (named, *self._inherited(named)):
                self._add(one, found)
            if (posts := self._holdings.posts(ref)) and not self._holdings.is_pull_request(ref):
                issues.append(posts[0].post)
        self._add_holders(work, found)
        unread = list(found.unread.values())
        tracking = Tracking(
            state=self._state(work, own, unread),
            sources=tuple(dict.fromkeys(self.harvests[at].source for at in self._read)),
            links=tuple(found.links.values()),
            unread=tuple(unread),
        )
        merged = next((held.post for held in pulls if isinstance(held.post, PullRequest)), None)
        return Linked(tracking, list(found.sightings), merged, issues)

    def _add(self, named: Named, found: Found) -> None:
        if not (posts := self._holdings.posts(named.ref)):
            found.lack(self._missing(named.ref))
        for held in posts:
            if held.post.kind == "issue" or not named.issue_only:
                found.add(held, named.found_by)

    def _inherited(self, named: Named) -> Iterator[Named]:
        """A backport or a second attempt is as old as the issues of the first."""
        for _, _, pull in () if named.issue_only else self._pulls(named):
            # In another repository's pull request, a bare number is that repository's.
            home = named.ref.repo
            written = naming.by_keywords(References(Spelling([home])) if home else self._references, pull)
            placed = (one._replace(ref=Ref(repo=one.ref.repo or home, key=one.ref.key)) for one in written)
            yield from (one._replace(ref=self._holdings.own(one.ref)) for one in (*naming.by_tracker(pull), *placed))

    def _add_holders(self, work: Work, found: Found) -> None:
        """Another pull request may carry a whole release, so only the commits that it shares count."""
        for commit in (*work.commits, *work.branch):
            shared = [(self._holdings.own(pull.ref), [theirs]) for pull, theirs in self._holdings.copies(commit)]
            for ref, commits in (*((ref, None) for ref in self._holdings.merged_as(commit.oid)), *shared):
                for held in self._holdings.posts(ref):
                    if held.post.kind == "pull request":
                        found.add(held, f"shared commit {commit.oid[:12]}", commits)

    def _missing(self, ref: Ref) -> Missing:
        why = "was not looked up" if self._read else "was not read, since no tracker was"
        return self._holdings.missing(ref) or Missing(ref=ref, why=why, for_good=False)

    def _state(
        self, work: Work, own: Named | None, unread: Sequence[Missing]
    ) -> Literal["complete", "partial", "not read"]:
        if not self._read:
            return "not read"
        covered = all(self.harvests[at].covers(work.landed_at) for at in self._read)
        if own and not self._holdings.posts(own.ref):
            # A file of issues alone is not expected to have it; a list of pull requests is.
            lists_pulls = any(harvest.pull_requests or harvest.fetched_at for harvest in self.harvests)
            if lists_pulls or not self._missing(own.ref).for_good:
                return "partial"
        return "complete" if covered and not unread else "partial"


def _number(ref: Ref) -> str:
    return ref.key.removeprefix("!")


def _rebased(commit: Commit, pull: PullRequest, theirs: PullCommit) -> bool:
    if commit.is_merge or (messages.number(commit) == _number(pull.ref) and commit.subject != theirs.subject):
        return False
    if commit.oid == theirs.oid:  # it landed untouched: by a merge commit, unless the head itself landed
        return any(own.oid == pull.merge_commit for own in pull.commits)
    if commit.oid == pull.merge_commit:  # a rebase ends with the last commit, and a squash borrows from the first
        kept = [own for own in pull.commits if not own.subject.startswith("Merge ")]
        return theirs in kept[-1:]
    return abs(commit.committer.at - pull.merged_at) <= _AT_MERGE

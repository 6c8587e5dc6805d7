"""GitHub as an issue source. It updates the cached responses if it can, and always answers from the cache."""

import re
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path
from typing import Any

from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.mine.issues.github.address_and_token import ApiAddress, find_address, find_token, plain_host
from freshbench.mine.issues.github.cache import CachedPost, MergedPull, ResponseCache
from freshbench.mine.issues.github.client import LEAVE_OUT, GraphQLClient, Offline, Outage
from freshbench.mine.issues.github.download import Downloader
from freshbench.mine.issues.github.merged_pulls import MergedPullScan
from freshbench.mine.issues.github.replies import REPO_NAME
from freshbench.model.dates import show
from freshbench.model.errors import InputError
from freshbench.model.tracker import FetchResult, IssueRef, IssueSource, Post, PullRequest, UnreadIssue
from freshbench.store.files import locked

# GitHub gives no number for an issue that it withholds, so such an issue is named after its pull request.
_HIDDEN = "HIDDEN-"
_LARGEST_NUMBER = 2**31 - 1


def github_source(
    *, setting: str | bool, origin: tuple[str, str] | None, url: str | None, folder: Path, say: Callable[[str], None]
) -> IssueSource | None:
    """The source, or None if the repository is not on GitHub or GitHub is turned off. Nothing is contacted yet."""
    if setting is False:
        return None
    address = find_address(url)
    if setting is not True:
        repo = setting
    elif origin and plain_host(origin[0]) == address.host:
        repo = origin[1]
    else:
        return None
    repo = repo.strip().lower().removesuffix(".git")
    if not re.fullmatch(REPO_NAME, repo):
        raise InputError(
            f"{repo!r} is not a valid name of a GitHub repository.", f'Set `github = "owner/name"`, {LEAVE_OUT}'
        )
    return GitHubSource(address, ResponseCache(folder, address.url, repo), say)


class GitHubSource:
    def __init__(self, address: ApiAddress, cache: ResponseCache, say: Callable[[str], None]) -> None:
        self._address = address
        self._cache = cache
        self._say = say
        self._downloader: Downloader | None = None
        self._outage = ""
        self._failed = False

    def fetch(self, since: datetime) -> FetchResult:
        self._refresh(lambda downloader: MergedPullScan(downloader, since).run())
        listings = self._cache.listings()
        whole = listings.whole
        latest = listings.unfinished or whole
        covering = whole if whole and whole.since <= since else None
        rows = [row for row in (covering.rows if covering else listings.rows().values()) if row.merged_at >= since]
        rows.sort(key=lambda row: (row.merged_at, int(row.ref.key)))
        pulls, unread = self._pulls(rows)
        issues, missing, _ = self._posts(dict.fromkeys(ref for row in rows for ref in row.closes))
        missing += [_impossible(_hidden(row)) for row in rows if row.closes_hidden]
        found = {"pull_requests": pulls, "issues": issues, "missing": (*unread, *missing)}
        if covering is None:
            if latest is None or not pulls:
                return self._answer("not read", self._outage, failed=self._failed)
            reach = f"The saved responses reach back only to {show(whole.since)}." if whole else ""
            return self._answer("partial", self._outage, reach, fetched_at=latest.fetched_at, **found)
        age = f"The responses saved on {show(covering.fetched_at)} are used." if self._outage else ""
        absent = {row.ref for row in rows} - {pull.ref for pull in pulls}
        gaps = [issue for issue in (*unread, *missing) if issue.ref in absent or not issue.for_good]
        state = "partial" if gaps else "complete"
        return self._answer(state, self._trouble(gaps), age, fetched_at=covering.fetched_at, **found)

    def look_up(self, refs: Collection[IssueRef]) -> FetchResult:
        """Each post is returned under the ref that was asked for, even if that has a former name of the repository."""
        refs = sorted(set(refs), key=lambda ref: (ref.repo, len(ref.key), ref.key))
        possible = [ref for ref in refs if _is_possible(ref)]
        if possible:
            self._refresh(lambda downloader: _download_once(downloader, possible))
        issues, missing, entries = self._posts(possible)
        gaps = [issue for issue in missing if not issue.for_good]
        missing += [_impossible(ref) for ref in refs if not _is_possible(ref)]
        incomplete = "partial" if entries else "not read"
        return self._answer(
            incomplete if gaps else "complete",
            self._trouble(gaps) if possible else "",
            fetched_at=min((entry.fetched_at for entry in entries), default=None),
            issues=issues,
            missing=missing,
        )

    def _refresh(self, work: Callable[[Downloader], None]) -> None:
        """Update the cache. After an outage GitHub is not asked again, so that later calls do not wait too."""
        if self._outage:
            return
        try:
            self._downloader = self._downloader or self._connect()
            with locked(self._cache.lock_file), self._downloader.client.connected():
                work(self._downloader)
        except Outage as outage:
            self._outage = str(outage)
            self._failed = not isinstance(outage, Offline)

    def _connect(self) -> Downloader:
        host = self._address.host
        if not may_contact(host):
            raise Offline(f"{NO_REMOTE} is set, so {host} is not contacted.", "Unset it to read from there.")
        token = find_token(self._address)
        if token is None:
            raise Offline(f"There is no token for {host}.", "Set GITHUB_TOKEN, or sign in with `gh auth login`.")
        return Downloader(GraphQLClient(self._address, token, self._say), self._cache)

    def _pulls(self, rows: list[MergedPull]) -> tuple[list[PullRequest], list[UnreadIssue]]:
        pulls = []
        missing = []
        for row in rows:
            entry = self._cache.entry(row.ref)
            if entry is None or entry.post is None or not entry.merged:
                missing.append(_missing(row.ref, entry))
                continue
            closes = (*row.closes, _hidden(row)) if row.closes_hidden else row.closes
            merge = {"merged_at": row.merged_at, "merge_commit": entry.merge_commit, "commits": entry.commits}
            pulls.append(PullRequest.model_validate({**dict(entry.post), **merge, "closes": closes}))
            if entry.unlisted_commits:
                why = f"has commits that GitHub does not list: {entry.unlisted_commits} of them"
                missing.append(UnreadIssue(ref=row.ref, why=why, for_good=True))
        return pulls, missing

    def _posts(self, refs: Collection[IssueRef]) -> tuple[list[Post], list[UnreadIssue], list[CachedPost]]:
        about = self._cache.about()
        entries = {ref: self._cache.entry(about.ref(ref.repo, int(ref.key))) for ref in refs}
        posts = [entry.post.model_copy(update={"ref": ref}) for ref, entry in entries.items() if entry and entry.post]
        missing = [_missing(ref, entry) for ref, entry in entries.items() if not (entry and entry.post)]
        return posts, missing, [entry for entry in entries.values() if entry]

    def _trouble(self, gaps: list[UnreadIssue]) -> str:
        if self._outage or not gaps:
            return self._outage
        unreadable = self._downloader.unreadable if self._downloader else {}
        return unreadable.get(gaps[0].ref, f"{gaps[0].ref} {gaps[0].why}.")

    def _answer(self, state: str, *problems: str, **fields: Any) -> FetchResult:
        about = self._cache.about()
        head = {"source": "GitHub", "state": state, "names": about.names, "licence": about.licence}
        return FetchResult.model_validate({**head, "problem": " ".join(filter(None, problems)), **fields})


def _download_once(downloader: Downloader, refs: list[IssueRef]) -> None:
    stored = (downloader.about.ref(ref.repo, int(ref.key)) for ref in refs)
    downloader.fetch(ref for ref in stored if ref not in downloader.fetched)


def _is_possible(ref: IssueRef) -> bool:
    if ref.repo and not re.fullmatch(REPO_NAME, ref.repo):
        return False
    return re.fullmatch(r"[0-9]{1,10}", ref.key) is not None and 0 < int(ref.key) <= _LARGEST_NUMBER


def _hidden(row: MergedPull) -> IssueRef:
    return IssueRef(key=f"{_HIDDEN}{row.ref.key}")


def _impossible(ref: IssueRef) -> UnreadIssue:
    why = "cannot be an issue on GitHub"
    if ref.key.startswith(_HIDDEN):
        why = f"stands for an issue that #{ref.key.removeprefix(_HIDDEN)} closes, and that the token may not read"
    return UnreadIssue(ref=ref, why=why, for_good=True)


def _missing(ref: IssueRef, entry: CachedPost | None) -> UnreadIssue:
    if entry and entry.why_missing:
        return UnreadIssue(ref=ref, why=entry.why_missing, for_good=True, created_at=entry.created_at)
    return UnreadIssue(ref=ref, why="could not be read from GitHub", for_good=False)

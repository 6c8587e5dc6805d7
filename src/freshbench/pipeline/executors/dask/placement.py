"""Which worker takes which task. A repository stays on the disk that has its layers."""

from collections import deque
from collections.abc import Iterable

WORTH_A_COPY = 4
"""With so many of a repository's tasks waiting, an idle worker makes its layers too."""


class Placement:
    def __init__(self, tasks: Iterable[tuple[str, str]]) -> None:
        """Each is an id and its repository."""
        self._waiting: dict[str, deque[str]] = {}
        self._held: dict[str, set[str]] = {}
        for task, repo in tasks:
            self._waiting.setdefault(repo, deque()).append(task)

    def join(self, disk: str, repos: Iterable[str]) -> None:
        self._held.setdefault(disk, set()).update(repos)

    def leave(self, disk: str) -> None:
        self._held.pop(disk, None)

    def take(self, disk: str) -> str | None:
        if (own := self._held.get(disk)) is None:
            return None
        longest = sorted((repo for repo, tasks in self._waiting.items() if tasks), key=lambda r: -len(self._waiting[r]))
        housed = set().union(*self._held.values())
        choices = (
            *(repo for repo in longest if repo in own),
            *(repo for repo in longest if repo not in housed),
            *(repo for repo in longest[:1] if len(self._waiting[repo]) >= WORTH_A_COPY),
        )
        if not choices:
            return None
        own.add(choices[0])
        return self._waiting[choices[0]].popleft()

    def put_back(self, task: str, repo: str) -> None:
        self._waiting[repo].appendleft(task)

"""A repository whose history a test writes, and then mines."""

from datetime import UTC, datetime, timedelta
from itertools import count

from freshbench.mine import Linker, MiningRequest, link_issues, mine_history
from freshbench.model.config import Sizes
from freshbench.model.dates import Window
from freshbench.model.task import CandidateTask
from support.repos import Repo

START = datetime(2026, 1, 1, tzinfo=UTC)


def mine(repo, *, name, tip, window, salt, linker=None, **options):
    """Both halves of mining in one call. `options` are the other fields of the request."""
    linker = linker or Linker([], name=name, since=window.start)
    request = MiningRequest(name=name, tip=tip, window=window, forge=linker.forge_facts(repo, tip), **options)
    return link_issues(repo, mine_history(repo, request), linker, salt)


class Project(Repo):
    """A repository with one commit before the window, whose clock then moves an hour for each commit."""

    def __init__(self, path):
        super().__init__(path)
        self._hours = count(24)
        files = {"pkg/__init__.py": "", "pkg/core.py": "VALUE = 0\n", "tests/test_core.py": "assert True\n"}
        self.root = self.commit("Start", files, date="2025-06-01T12:00:00Z")

    def now(self):
        return (START + timedelta(hours=next(self._hours))).isoformat()

    def commit(self, message, files=None, **who_and_when):
        return super().commit(message, files, **{"date": self.now(), **who_and_when})

    def merge(self, branch, message, **who_and_when):
        return super().merge(branch, message, **{"date": self.now(), **who_and_when})

    def feature(self, name, message=None, **who_and_when):
        files = {f"pkg/{name}.py": f"def {name}():\n    return 1\n", f"tests/test_{name}.py": f"{name}()\n"}
        return self.commit(message or f"Add {name}", files, **who_and_when)

    def switch(self, branch, start=None):
        self.git("switch", "-q", *(["-c", branch, start] if start else [branch]))

    def pull_request(self, name, subject, into="main"):
        self.switch(name, into)
        work = self.feature(name)
        self.switch(into)
        return work, self.merge(name, subject, committer="GitHub")

    def mine(self, end=None, **options):
        """Tasks by fix commit, oldest first."""
        defaults = {"name": "acme/project", "tip": "main", "salt": "salt", "sizes": Sizes()}
        tasks = mine(self.repository, window=Window(start=START, end=end), **defaults | options)
        for task in tasks:
            assert type(task).model_validate_json(task.model_dump_json()) == task
            assert task.unfinished == (not task.detail)
            assert (task.unfinished or task.has_only_an_old_issue) == (isinstance(task, CandidateTask))
        commits = [commit for task in tasks for commit in task.change.commits]
        assert len(commits) == len(set(commits))
        if not options and not end:
            log = [line.split() for line in self.git("log", "--format=%H %ct", "main").splitlines()]
            assert {commit for commit, at in log if int(at) >= START.timestamp()} <= set(commits)
        return {task.change.fix_commit: task for task in tasks}

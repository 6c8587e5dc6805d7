from datetime import UTC, datetime, timedelta

import pytest

from freshbench.mine.issues.github.source import github_source
from support.github import FakeGitHub

_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITHUB_GRAPHQL_URL")


class StillClock:
    """Moves only when someone sleeps."""

    def __init__(self):
        self.time, self.slept = datetime(2026, 7, 1, tzinfo=UTC), []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.slept.append(seconds)
        self.time += timedelta(seconds=seconds)


class User:
    """Each call is a new build in the same workspace."""

    def __init__(self, hub, folder):
        self.hub, self.folder, self.clock, self.told = hub, folder, StillClock(), []

    def source(self, **changes):
        given = {"setting": "acme/project", "origin": None, "url": self.hub.url, "folder": self.folder}
        return github_source(**given | changes, say=self.told.append)

    def fetch(self, since="2026-01-01", **changes):
        result = self.source(**changes).fetch(datetime.fromisoformat(f"{since}T00:00Z"))
        assert type(result).model_validate_json(result.model_dump_json()) == result
        assert result.state == "complete" or result.problem
        accounted = {each.ref for each in (*result.issues, *result.missing)}
        assert {ref for pull in result.pull_requests for ref in pull.closes} <= accounted
        return result

    def look_up(self, *refs):
        result = self.source().look_up(refs)
        assert sorted(str(each.ref) for each in (*result.issues, *result.missing)) == sorted(map(str, set(refs)))
        assert result.state == "complete" or result.problem
        return result


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    """The only folder on the path, so that the real `gh` and the real tokens are out of reach."""
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


@pytest.fixture(autouse=True)
def quick_start_and_saves(monkeypatch):
    """The fake server has no TLS and the power never fails, so loading certificates and syncing files waste time."""
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *args: None)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture
def hub(programs, monkeypatch):
    with FakeGitHub() as made:
        monkeypatch.setenv("GITHUB_TOKEN", made.token)
        yield made


@pytest.fixture
def remote(hub):
    return hub.repo("acme/project", licence="MIT")


@pytest.fixture
def user(hub, remote, tmp_path, monkeypatch):
    made = User(hub, tmp_path / "saved")
    monkeypatch.setattr("freshbench.mine.issues.github.client.GraphQLClient.now", made.clock.now)
    monkeypatch.setattr("freshbench.mine.issues.github.client.sleep", made.clock.sleep)
    return made


@pytest.fixture
def fill(remote):
    """Merges pull requests 1 to `count`, an hour apart from 2 January on."""

    def add(count):
        start = datetime(2026, 1, 2, tzinfo=UTC)
        return [remote.pull(n, merged=start + timedelta(hours=n)) for n in range(1, count + 1)]

    return add


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr("freshbench.mine.issues.github.merged_pulls.PULLS_A_PAGE", 4)
    monkeypatch.setattr("freshbench.mine.issues.github.download.POSTS_A_PAGE", 4)

"""Which changes make a series, and which evidence a series takes from them."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.mine.series_grouping import new_groups
from freshbench.model.config import Config, RepoConfig, SeriesSizes, Sizes
from freshbench.model.errors import InputError, Rejection
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.review_decision import Decision
from freshbench.model.status import Reason
from freshbench.pipeline.kept_evidence import recall_hits
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.screen import open_corpora, screen_against_corpora
from freshbench.store import Decisions
from support import corpora
from support.mining import mined_repos
from support.records import dated, mined, with_part

OLD = "2025-10-01T12:00:00Z"


class History:
    def __init__(self, repo, workspace):
        self.repo, self.workspace = repo, workspace
        self.days = (f"2026-02-{day:02}T12:00:00Z" for day in range(1, 29))
        repo.commit("Start", {"pkg/__init__.py": "", "tests/test_start.py": ""}, date=OLD)

    def add(self, name, code=None, *, tested=True, **when):
        files = {f"pkg/{name}.py": code or f"{name}_low = 1\n{name}_high = 2\n"}
        files |= {f"tests/test_{name}.py": f"def test_{name}(): ...\n"} if tested else {}
        return self.repo.commit(name, files, date=next(self.days), **when)

    def mine(self, kinds="series", changes=8, **settings):
        sizes = SeriesSizes(min_lines=4, changes=changes)
        repos = [RepoConfig(source=str(self.repo.path))]
        config = Config(cutoff="2025-12", runtime="local", repos=repos, kinds=kinds, series=sizes, **settings)
        [repo] = mined_repos(self.workspace, config)
        self.changes = {task.change.subject: task for task in repo.changes if task.kind == "change"}
        return [task for task in repo.changes if task.kind == "series"]

    def groups(self, **options):
        return ["".join(member.change.subject for member in task.members) for task in self.mine(**options)]


@pytest.fixture
def history(repo, workspace):
    return History(repo, workspace)


def test_a_release_ends_a_series_once_it_is_large_enough_and_untested_ends_are_trimmed(history):
    for name in "uabvcdwex":
        history.add(name, tested=name < "u")
        if name in "avx":
            history.repo.git("tag", f"v1.{ord(name)}")
    assert history.groups() == ["ab", "cdwe"]
    assert history.groups(changes=2) == ["ab", "cd"]
    assert history.groups(kinds="change") == []


@pytest.mark.parametrize("tested", [True, False])
@pytest.mark.parametrize("fault", ["old date", "old code"])
def test_a_change_that_a_model_may_have_seen_is_in_no_series(history, fault, tested):
    history.repo.git("switch", "-qc", "draft")
    history.repo.commit("Draft", {"drafts.py": corpora.NEW}, date=OLD)
    history.repo.git("switch", "-q", "main")
    for name in "abxcd":
        faulty = {"authored": OLD} if fault == "old date" else {"code": corpora.NEW}
        history.add(name, **({**faulty, "tested": tested} if name == "x" else {}))
    assert history.groups() == ["ab", "cd"]


def test_a_series_is_as_old_as_its_oldest_member_and_makes_no_other_member_older(history):
    history.add("a")
    history.add("b", authored="2026-01-05T00:00:00Z")
    history.add("c")
    for _ in range(2):
        [series] = history.mine()
        assert series.change.first_public_at == datetime(2026, 1, 5, tzinfo=UTC)
        assert history.changes["c"].change.first_public_at.month == 2


def test_a_change_that_is_too_large_is_a_series_on_its_own(history):
    history.add("a", "".join(f"value_{number} = {number}\n" for number in range(9)))
    assert history.groups() == []
    assert history.groups(sizes=Sizes(source_lines=5)) == ["a"]
    assert history.changes["a"].reason == "too_large"


def test_a_built_series_keeps_its_members_and_is_rejected_when_one_is_undone(history):
    first = history.add("a")
    history.add("b")
    [series] = history.mine()
    history.workspace.save(series.updated(inputs="built"))
    history.add("c")
    history.add("d")
    assert history.groups() == ["ab", "cd"]
    history.repo.git("revert", "--no-edit", first, date=next(history.days))
    [later] = history.mine(kinds="change")
    assert (later.id, later.reason) == (series.id, "revert")


def test_a_corpus_with_one_small_member_rejects_the_series_and_no_other_member(history, tmp_path):
    history.add("a", corpora.NEW)
    history.add("b", "".join(f"def scale_{n}(size_{n}):\n    return size_{n} * {n} + offset_{n}\n" for n in range(400)))
    history.add("c")
    [series] = history.mine()
    workspace = history.workspace
    sources = open_corpora(
        workspace, [str(corpora.written(tmp_path / "c.jsonl", corpora.lines({"text": corpora.NEW})))]
    )

    def screened(task):
        pair = history.repo.repository, task
        return screen_against_corpora(workspace, [pair], sources, columns=(), jobs=1, progress=Progress())[0]

    assert screened(series).reason == "overlap"
    assert recall_hits(workspace, [history.changes["b"]])[0].unfinished
    workspace.evidence.clear(ChangeKey.of(history.changes["b"]))
    assert recall_hits(workspace, [series])[0].reason == "overlap"
    assert history.groups() == ["bc"]
    assert (history.changes["a"].reason, history.mine()[0].reason) == ("overlap", "unfinished")


def test_a_change_that_a_maintainer_rejected_is_in_no_series(history):
    first, *_ = map(history.add, "abc")
    [whole] = history.mine()
    decisions = Decisions(history.workspace.root / history.workspace.decisions_path(Config()))
    decisions.put(first, Decision(commit=first, verdict="reject"))
    assert decisions.governing(whole.change).verdict == "reject"
    assert history.groups() == ["bc"]


def test_a_decision_about_a_range_is_not_about_either_of_its_ends(tmp_path):
    base, fix = "a" * 40, "b" * 40
    decisions = Decisions(tmp_path / "decisions.toml")
    for key in (base, fix):
        decisions.put(key, Decision(commit=key[:7], verdict="approve"))
    assert decisions.about(f"{base}..{fix}") is None
    decisions.put(f"{base}..{fix}", Decision(commit=f"{base[:8]}..{fix[:8]}", verdict="reject"))
    assert [decisions.about(key).verdict for key in (base, fix, f"{base}..{fix}")] == ["approve", "approve", "reject"]
    with decisions.path.open("a") as file:
        file.write(f'[[decisions]]\ncommit = "{base}..{fix}"\n')
    with pytest.raises(InputError, match="two entries"):
        Decisions(decisions.path)


@given(
    st.lists(
        st.tuples(st.sampled_from(["tested", "untested", "docs", "old"]), st.integers(1, 40), st.booleans()),
        max_size=14,
    ),
    st.integers(1, 4),
)
def test_groups_are_disjoint_chains_within_the_limits(steps, most):
    changes, releases = [], set()
    for number, (role, lines, is_release) in enumerate(steps):
        task = mined(f"t{number}", base_commit=f"c{number}", fix_commit=f"c{number + 1}")
        task = with_part(task, "candidate", test_patch="tests" * (role == "tested")).updated(
            profile=dated("t", lines=lines).profile
        )
        reason = {"docs": Reason.NO_SOURCE, "old": Reason.BEFORE_CUTOFF}.get(role)
        changes.append(task.without_candidate().rejected(Rejection(reason, "")) if reason else task)
        releases |= {task.change.fix_commit} if is_release else set()
    sizes = SeriesSizes(min_lines=10, changes=most, source_lines=90)
    groups = [[changes.index(task) for task in group] for group in new_groups(changes, releases, (), sizes)]
    assert len({place for group in groups for place in group}) == sum(map(len, groups))
    for group in groups:
        roles = [steps[place][0] for place in group]
        assert group == list(range(group[0], group[-1] + 1))
        assert "old" not in roles
        assert roles[0] == roles[-1] == "tested"
        assert 2 <= roles.count("tested") <= most
        assert sum(steps[place][1] for place in group if steps[place][0] != "docs") <= 90

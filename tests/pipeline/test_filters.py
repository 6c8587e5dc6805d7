"""The filters that choose which candidates are validated."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.model.config import Config
from freshbench.model.errors import InputError, Rejection
from freshbench.model.status import Reason
from freshbench.pipeline.build.filters import apply_filters
from freshbench.pipeline.settings import with_flags
from freshbench.store import Workspace
from support.records import dated, mined


def candidate(id, day=1, **fields):
    task = dated(id, f"2026-03-{day:02}", **fields)
    return mined(id, repo=task.repo).updated(change=task.change, profile=task.profile)


def kept(workspace, changes, **filters):
    result = apply_filters(workspace, Config(**filters), changes)
    assert [task.id for task in result] == [task.id for task in changes]
    return [task.id for task in result if task.unfinished]


def test_a_candidate_must_pass_every_filter_and_is_told_which_it_failed(workspace):
    changes = [candidate("big", 1, size="large"), candidate("new", 2, category="feature"), candidate("a", 3)]
    config = Config(only_sizes="small", only_categories="bug_fix", max_candidates=1)
    big, new, first, second = apply_filters(workspace, config, [*changes, candidate("b", 4)])
    assert first.unfinished
    for task, setting in ((big, "only_sizes"), (new, "only_categories"), (second, "max_candidates")):
        assert (task.status, task.reason) == ("rejected", "filtered")
        assert setting in task.detail


def test_the_cap_is_for_each_repository_and_ignores_what_screening_rejected(workspace):
    copied = candidate("copied", 1).rejected(Rejection(Reason.OVERLAP, "It is old code."))
    changes = [copied, candidate("late", 3), candidate("early", 2), candidate("other", 4, repo="acme/other")]
    assert kept(workspace, changes, max_candidates=1) == ["early", "other"]
    assert apply_filters(workspace, Config(max_candidates=1), changes)[0].reason == "overlap"


def test_what_was_built_is_kept_and_fills_the_cap_first(workspace):
    flaky = candidate("flaky", 5, size="large").updated(inputs="i").rejected(Rejection(Reason.FLAKY, "It varies."))
    for task in (dated("built", "2026-03-04").updated(inputs="i"), flaky):
        workspace.save(task)
    changes = [candidate("a", 1), candidate("b", 2), candidate("built", 4), candidate("flaky", 5, size="large")]
    assert kept(workspace, changes, only_sizes="small", max_candidates=2) == ["a", "built", "flaky"]
    assert kept(workspace, changes, max_candidates=1) == ["built", "flaky"]


@given(days=st.lists(st.integers(1, 28), max_size=8), until=st.integers(1, 28), cap=st.integers(1, 4))
def test_a_longer_window_displaces_no_chosen_candidate(tmp_path_factory, days, until, cap):
    workspace = Workspace(tmp_path_factory.getbasetemp() / "no-workspace")
    changes = [candidate(f"t{number}", day) for number, day in enumerate(days)]
    earlier = [task for task in reversed(changes) if task.change.landed_at.day <= until]
    chosen = kept(workspace, changes, max_candidates=cap)
    assert len(chosen) == min(cap, len(changes))
    assert set(kept(workspace, earlier, max_candidates=cap)) <= set(chosen)


def test_names_are_read_in_any_spelling_and_a_wrong_one_lists_the_right_ones():
    config = with_flags(Config(), {"only_sizes": ["Small, medium"], "only_categories": ["bug-fix", "Bug fix"]})
    assert (config.only_sizes, config.only_categories) == (("small", "medium"), ("bug_fix",))
    with pytest.raises(InputError, match="'small', 'medium' or 'large'"):
        with_flags(Config(), {"only_sizes": ["tiny"]})
    assert "only_sizes" not in Config().model_dump()

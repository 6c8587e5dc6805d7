from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.mine.issues.github.replies import IssueNode, post_of
from freshbench.model.tracker import IssueRef
from support.github import Refused, stamp

DAYS = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 3, 5, 7)]


@pytest.fixture
def issue(remote):
    made = remote.issue(1, "First", "Posted", at="2026-01-02")
    return made.edit("2026-01-04", "Clearer").edit("2026-01-06", "The cause").rename("2026-01-06", "Second")


def history(user, part=1):
    (post,) = user.look_up(IssueRef(key="1")).issues
    assert post.titles[0].at == post.bodies[0].at == post.created_at
    return [post.as_of(day)[part] for day in DAYS]


def test_the_text_is_as_it_was(issue, user):
    assert history(user) == ["Posted", "Posted", "Clearer", "The cause"]
    assert history(user, 0) == ["First", "First", "First", "Second"]


@pytest.mark.parametrize(
    ("index", "texts"),
    [
        (0, [None, None, "Clearer", "The cause"]),
        (1, ["Posted", "Posted", None, "The cause"]),
        (2, [None, None, None, "The cause"]),
    ],
)
def test_a_deleted_revision_is_unknown(issue, user, index, texts):
    issue.delete_revision(index)
    assert history(user) == texts


def test_what_stands_in_for_a_deleted_revision_is_no_text(issue, user):
    issue.delete_revision(1).edits[1]["diff"] = "deleted"
    assert history(user)[2] is None


def test_a_diff_that_is_only_a_summary_is_not_trusted(issue, user):
    for edit in issue.edits:
        edit["diff"] = f"+{edit['diff']}"
    assert history(user) == [None, None, None, "The cause"]


def test_line_endings_and_order_do_not_matter(issue, user):
    issue.edit("2026-01-08", "One\nTwo").fields["body"] = "One\r\nTwo\r\n"
    issue.edits.reverse()
    assert history(user) == ["Posted", "Posted", "Clearer", "The cause"]


def test_of_two_edits_in_one_second_the_one_listed_first_is_newer(issue, user):
    issue.edit("2026-01-06", "Again")
    assert history(user) == ["Posted", "Posted", "Clearer", "Again"]


@pytest.mark.parametrize("claimed", [True, False])
def test_a_history_without_its_start_does_not_begin_with_an_edit(issue, user, claimed):
    del issue.edits[0]
    issue.fields["includesCreatedEdit"] = claimed
    assert history(user) == [None, None, "Clearer", "The cause"]


def test_an_edit_in_the_first_second_is_not_taken_for_the_post(issue, user):
    issue.fields["includesCreatedEdit"] = False
    assert history(user)[0] is None


@pytest.mark.parametrize("edits", [None, Refused("FORBIDDEN", "No"), "empty"])
def test_without_a_history_an_edited_text_is_known_only_from_the_last_edit_on(issue, user, edits):
    issue.edits.clear()
    if edits != "empty":
        issue.fields["userContentEdits"] = edits
    assert history(user) == [None, None, None, "The cause"]


def test_a_withheld_rename_leaves_the_first_title_unknown(issue, user):
    issue.events.insert(0, None)
    assert history(user, 0) == [None, None, None, "Second"]


def test_half_a_surrogate_pair_can_be_saved(remote, user):
    remote.issue(1, body="Half \ud83d")
    assert history(user)[0] == "Half \\ud83d"


def page(nodes):
    return {"totalCount": len(nodes), "pageInfo": {"hasNextPage": False, "endCursor": None}, "nodes": nodes}


@given(st.lists(st.sampled_from(["kept", "deleted", "withheld", "dropped"]), min_size=2, max_size=6), st.randoms())
def test_no_damage_passes_a_later_text_off_as_earlier(outcomes, random):
    times = [DAYS[0] + timedelta(hours=n) for n in range(len(outcomes))]
    edits = [
        None
        if outcome == "withheld"
        else {"editedAt": at, "deletedAt": at if outcome == "deleted" else None, "diff": str(n)}
        for n, (outcome, at) in enumerate(zip(outcomes, map(stamp, times), strict=True))
        if outcome != "dropped"
    ]
    random.shuffle(edits)
    dates = {"createdAt": times[0], "updatedAt": times[-1], "lastEditedAt": times[-1], "includesCreatedEdit": True}
    lists = {"edits": page(edits), "labels": None, "renames": page([]), "closings": page([])}
    node = {"__typename": "Issue", "id": "1", "title": "", "body": str(len(outcomes) - 1), **dates, **lists}
    post = post_of(IssueNode.model_validate(node), IssueRef(key="1"), ())
    texts = [post.as_of(at)[1] for at in times]
    assert all(text is None or int(text) <= n for n, text in enumerate(texts))
    assert texts[-1] == node["body"]

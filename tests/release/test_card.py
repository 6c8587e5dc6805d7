import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from freshbench.model.dates import Gate
from freshbench.model.errors import InputError
from freshbench.model.review_decision import Decision
from freshbench.model.snapshot import Check
from freshbench.model.statement import Fairness, ReviewFlag
from freshbench.model.validation import CheatSuiteResult
from freshbench.release.card import check_results, escape_markdown, markdown_table
from freshbench.release.publisher import publish
from support.records import CUTOFF, LANDED, accepted, dated, mined, with_part


def card(tmp_path, *tasks):
    return (publish(tasks, "v1", tmp_path).path / "README.md").read_text()


def test_datasets_gives_back_the_accepted_tasks_unchanged(tmp_path, load):
    many = tuple(f"tests/test_app.py::test_case[{n}-é]" for n in range(60_000))
    large = with_part(accepted("a", statement="---\r\nnull\0 😀"), "validation", pass_to_pass=many)
    small = with_part(accepted("b"), "validation", pass_to_pass=())
    release = publish([small, large, mined("c")], "2026.1", tmp_path / ".freshbench/releases")

    assert list(load(release)) == ["test"]
    first, second = load(release, split="test")
    assert (second["instance_id"], second["PASS_TO_PASS"]) == ("b", [])
    assert {
        "instance_id": "a",
        "repo": "acme/widgets",
        "base_commit": "b" * 40,
        "fix_commit": "f" * 40,
        "problem_statement": "---\r\nnull\0 😀",
        "patch": large.candidate.fix_patch,
        "test_patch": large.candidate.test_patch,
        "FAIL_TO_PASS": ["tests/test_app.py::test_new"],
        "PASS_TO_PASS": list(many),
        "image": None,
        "created_at": "2026-03-01T00:00:00Z",
        "first_public_at": "2026-03-01T00:00:00Z",
    }.items() <= first.items()


@pytest.mark.parametrize(
    "version", ["2026.10", "2026-01-01", "1e3", "null", "default", "anchor", "v.zip", "V_" * 31 + "VV"]
)
def test_every_kind_of_allowed_version_loads(tmp_path, load, version):
    release = publish([accepted()], version, tmp_path / "releases")
    assert load(release, name=version, split="test")["instance_id"] == ["t1"]


def test_the_cache_never_serves_another_release_of_the_same_name(tmp_path, load):
    for place, statement in (("one", "First."), ("other", "Second.")):
        release = publish([accepted(statement=statement)], "v1", tmp_path / place)
        assert load(release, split="test")["problem_statement"] == [statement]


def test_the_card_claims_only_what_ran(tmp_path):
    skipped = (Check(name="no future objects", result="not run", detail=""),)
    unsure = with_part(with_part(accepted("b"), "snapshot", checks=skipped), "screening", verdict="too_small")
    text = card(tmp_path, accepted("a"), with_part(unsure, "validation", runs=()), mined("c"))
    for line in (
        "only `instance_id` and `problem_statement`",
        "| 1 clean, 1 not judged",
        "| Snapshot: no future objects | 1 not run, 1 passed |",
        "| Test runs with the reference fix | 0 to 3 for a task |",
        "training corpus | not run |",
        "| unfinished | 1 |",
    ):
        assert line in text


def results_of(*tasks):
    """A task that an earlier release carries forward may lack a check that a new one needs."""
    return dict(check_results(list(tasks)))


@pytest.mark.parametrize(
    ("part", "check"),
    [
        ("audit", "Content audit of the snapshot"),
        ("battery", "Cheat suite: known cheats are not resolved"),
        ("fairness", "Fairness of the statement"),
        ("sensitivity", "Mutation score of the tests"),
        ("strictness", "Over-specific tests: the fix with other private names and messages"),
    ],
)
def test_a_check_that_did_not_run_stops_a_new_task_and_never_reads_as_passed(tmp_path, part, check):
    task = accepted().updated(**{part: None})
    with pytest.raises(InputError, match="These checks have not run"):
        card(tmp_path, task)
    assert results_of(task)[check] == "not run"


def test_a_snapshot_without_checks_does_not_read_as_checked(tmp_path):
    assert "| Checks of the snapshot | not run |" in card(tmp_path, with_part(accepted(), "snapshot", checks=()))


def test_names_from_a_repository_add_no_markup_to_the_card(tmp_path):
    name = "x\n---\n<img src=x> {split}"
    check = Check(name=name, result="passed", detail="")
    html = (
        MarkdownIt().enable("table").render(card(tmp_path, with_part(accepted(repo=name), "snapshot", checks=(check,))))
    )
    assert html.count("x --- &lt;img src=x&gt; {split}</td>") == 2


@given(st.text("a \n\r\\`*_[]()<>|&;#~!:/-", max_size=20))
@example("[a](b) ![a](b) <a> &amp; ~~a~~ **a** `a` \\|")
def test_a_cell_renders_as_its_own_text(text):
    tokens = (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .parse(markdown_table(["h", "h"], [[escape_markdown(text), "end"]]))
    )
    _, _, cell, last = (token.children for token in tokens if token.type == "inline")
    assert {part.type for part in cell} <= {"text"}
    assert "".join(part.content for part in cell).split() == text.split()
    assert last[0].content == "end"


def stated(id, *reasons, writer="rules", **fields):
    flags = tuple(ReviewFlag(reason=reason, detail="") for reason in reasons)
    return accepted(id).updated(fairness=Fairness(version=1, writer=writer, doubts=flags), **fields)


def test_the_card_keeps_checked_approved_and_unchecked_statements_apart(tmp_path):
    approved = stated("b", "thin_statement", writer="command", decision=Decision(commit="f" * 40, verdict="approve"))
    found = results_of(stated("a"), approved, accepted("c").updated(fairness=None))
    assert found["Fairness of the statement"] == "1 approved after review, 1 not run, 1 passed"
    assert "| command: 1, rules: 1 |" in card(tmp_path, stated("a"), approved)


@pytest.mark.parametrize(
    ("task", "said"),
    [
        (stated("a", "thin_statement"), "no maintainer has lifted"),
        (stated("a", "statement_leak", decision=Decision(commit="f" * 40, verdict="approve")), "statement_leak"),
        (stated("a", decision=Decision(commit="f" * 40, verdict="reject")), "a maintainer rejected it"),
        (stated("a", gate=Gate(margin_days=90)), "public before the cutoff"),
    ],
)
def test_a_status_that_the_evidence_contradicts_is_not_published(tmp_path, task, said):
    with pytest.raises(InputError, match=said):
        card(tmp_path, task)


def test_the_card_does_not_call_an_old_issue_fresh(tmp_path):
    task = accepted(first_public_at=CUTOFF.replace(2024), solution_public_at=LANDED).updated(gate=Gate(on="solution"))
    assert "| 0 passed; in 1 only the solution is" in card(tmp_path, task)


def test_an_approval_does_not_cover_a_later_flag_of_the_same_reason(tmp_path):
    read = stated("a", "thin_statement")
    decision = Decision(commit="f" * 40, verdict="approve", reasons=("thin_statement",), seen=read.under_review)
    assert "1 approved" in card(tmp_path / "same", read.updated(decision=decision))
    later = with_part(read, "fairness", doubts=(ReviewFlag(reason="thin_statement", detail="The tests read a mock."),))
    with pytest.raises(InputError, match="no maintainer has lifted"):
        card(tmp_path / "later", later.updated(decision=decision))


def test_a_cheat_suite_in_which_no_cheat_was_seen_to_run_is_not_called_passed():
    def attacked(id, status):
        return accepted(id).updated(battery=CheatSuiteResult(version=1, outcomes={"patched reports": status}))

    found = results_of(attacked("a", "tampered"), attacked("b", "unresolved"), accepted("c").updated(battery=None))
    assert found["Cheat suite: known cheats are not resolved"] == "1 inconclusive, 1 not run, 1 passed"


def test_datasets_loads_each_set_and_a_view_without_answers(issue, load):
    tasks = [dated("old", "2026-01-05", statement="Old."), dated("new", "2026-06-05", statement="New.")]
    issue("v1", tasks[:1])
    release = issue("v2", tasks, frontier_months=1)
    assert load(release, name="anchor", split="test")["instance_id"] == ["old"]
    assert load(release, name="frontier", split="test")["instance_id"] == ["new"]
    solver = load(release, name="solver", split="test")
    assert solver["problem_statement"] == ["New.", "Old."]
    assert set(solver.column_names) == {"instance_id", "problem_statement", "image", "snapshot_digest", "canary"}


def test_every_file_holds_the_canary_and_no_statement_does(issue):
    first, second = issue("v1", [dated("a")]), issue("v2", [dated("a"), dated("b")])
    assert first.canary == second.canary
    assert all(first.canary.encode() in path.read_bytes() for path in second.path.rglob("*") if path.is_file())
    assert "canary" not in second.tasks[0].candidate.statement

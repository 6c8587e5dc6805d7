import pytest

from freshbench.evaluate.statistics import Rate
from freshbench.model.errors import InputError
from support.in_process import as_json, freshbench
from support.results import grid, reported, saved


def checked(rows, *results):
    return [row | {"held_out": result} for row, result in zip(rows, results, strict=True)]


def test_a_success_that_fails_a_check_is_unresolved_and_one_without_checks_is_not(tmp_path):
    rows = checked(grid(a="111100"), "agrees", "differs", "unfixed", "not run", "agrees", "unfixed")
    (score,) = reported(tmp_path, rows).systems
    assert score.resolved == 4
    assert dict(score.stricter) == {**dict(Rate.of([1, 0, 0, 1, 0, 0])), "checked": 3, "differs": 1, "unfixed": 1}


def test_the_trials_of_a_task_are_averaged(tmp_path):
    rows = checked([row | {"trial": trial} for row in grid(a="1") for trial in (1, 2)], "agrees", "differs")
    stricter = reported(tmp_path, rows).systems[0].stricter
    assert (stricter.resolved, stricter.total, stricter.checked) == (0.5, 1, 2)


@pytest.mark.parametrize("rows", [grid(a="10"), checked(grid(a="10"), None, ""), checked(grid(a="10"), "", "unfixed")])
def test_there_is_no_stricter_rate_if_no_success_was_checked(tmp_path, rows):
    path, page = saved(tmp_path / "rows.jsonl", rows), tmp_path / "report.html"
    assert as_json("report", path)["systems"][0]["stricter"] is None
    assert "stricter rate" not in freshbench("report", path, "--all", "--html", page).stdout + page.read_text()


def test_the_text_and_the_page_show_it_and_the_plain_rate_still_ranks(tmp_path):
    plain = grid(a="1" * 12, b="1" + "0" * 11, c="0" * 12)
    rows = [*checked(plain[:12], *["differs"] * 11, "not run"), *plain[12:24], *checked(plain[24:], *["unfixed"] * 12)]
    report, without = reported(tmp_path, rows), reported(tmp_path, plain)
    assert report.pairs == without.pairs
    assert [(s.name, s.rank) for s in report.systems] == [(s.name, s.rank) for s in without.systems]

    page = tmp_path / "report.html"
    text = " ".join(freshbench("report", saved(tmp_path / "rows.jsonl", rows), "--html", page).stdout.split())
    for cells in (("8.3% (1.5 to 35.4)", "11 of 12"), ("not checked", "0 of 1"), ("0.0% (0.0 to 24.2)", "0 of 0")):
        assert " ".join(cells) in text
        assert "</td><td>".join(cells) in page.read_text()
    assert "A triangle points at the stricter rate." in page.read_text()


def test_the_column_is_read_in_any_letter_case_and_may_be_blank(tmp_path):
    values = [" AGREES ", "Differs", "UnFixed", "Not Run", "not_run", "", "N/A"]
    lines = ["System;Task;Resolved;Held-Out", *(f"a;t{at};1;{value}" for at, value in enumerate(values))]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    stricter = as_json("report", tmp_path / "rows.csv")["systems"][0]["stricter"]
    assert (stricter["resolved"], stricter["total"], stricter["checked"]) == (5, 7, 3)


def test_a_column_of_yes_and_no_is_not_taken_for_results(tmp_path):
    (tmp_path / "rows.csv").write_text("system,task,resolved,held_out\na,t1,1,true\na,t2,1,0\n")
    assert as_json("report", tmp_path / "rows.csv")["systems"][0]["stricter"] is None


@pytest.mark.parametrize("value", ["maybe", ["agrees"]])
def test_an_unknown_value_is_refused(tmp_path, value):
    with pytest.raises(InputError, match=r"line 2, held_out: .* is not a result of the held-out checks") as caught:
        reported(tmp_path, checked(grid(a="11"), "agrees", value))
    assert "agrees, differs, unfixed or not run" in caught.value.remedy


@pytest.mark.parametrize(("results", "resolved"), [(("not run", "agrees"), 1), (("agrees", "differs"), 0)])
def test_a_repeated_row_keeps_the_worse_result_in_either_order(tmp_path, results, resolved):
    for order in (results, results[::-1]):
        stricter = reported(tmp_path, checked(grid(a="1") * 2, *order)).systems[0].stricter
        assert (stricter.resolved, stricter.checked) == (resolved, 1)

"""The item-response model, and which trials it learns from."""

from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

from freshbench.evaluate.item_response import fit_rasch
from freshbench.evaluate.task_difficulty import estimate_difficulty
from freshbench.model.difficulty import (
    NO_RESULTS,
    SIZE_ERROR,
    Difficulty,
    DifficultyEstimates,
    difficulty_from_size,
    solve_rate,
)
from support.records import dated, mined
from support.results import grid, tabled


def estimated(folder, rows, **info):
    table = tabled(folder, rows)
    table.tasks = {task: known._replace(added_lines=20, **info) for task, known in table.tasks.items()}
    return estimate_difficulty(table)


@pytest.mark.parametrize(
    ("lines", "band"), [(0, "easy"), (9, "easy"), (10, "medium"), (30, "medium"), (31, "hard"), (10**6, "hard")]
)
def test_without_results_the_added_lines_give_the_band(lines, band):
    difficulty = NO_RESULTS.of(dated("a", lines=lines))
    assert (difficulty.band, difficulty.error, difficulty.systems) == (band, SIZE_ERROR, 0)


def test_a_change_of_unknown_size_has_no_estimate(tmp_path):
    assert NO_RESULTS.of(mined()) is None
    assert estimate_difficulty(tabled(tmp_path, grid(a="10", b="11"))) == NO_RESULTS


@pytest.mark.parametrize("value", [-4, 0.5, 3])
def test_the_solve_rate_is_the_mean_over_the_error(value):
    drawn = np.random.default_rng(0).normal(value, 3, 200_000)
    assert solve_rate(value, 3, ability=1) == pytest.approx(expit(1 - drawn).mean(), abs=0.02)


def test_the_fit_recovers_simulated_abilities_and_its_errors_are_honest():
    random = np.random.default_rng(0)
    priors = random.normal(-1, 1.5, 1500)
    truth, abilities = random.normal(priors, SIZE_ERROR), np.array([-3, -1, 0.5, 2])
    scores = (random.random((4, 1500)) < expit(abilities[:, None] - truth)).astype(float)
    scores[random.random(scores.shape) < 0.2] = np.nan
    fit = fit_rasch(scores, priors, SIZE_ERROR)
    assert fit.abilities == pytest.approx(abilities, abs=0.4)
    assert np.mean(abs(fit.difficulties - truth) < 1.96 * fit.errors) == pytest.approx(0.95, abs=0.02)
    assert spearmanr(fit.difficulties, truth).statistic > spearmanr(priors, truth).statistic + 0.3


def test_each_failure_makes_a_task_harder_and_results_narrow_its_error(tmp_path):
    tasks = list(estimated(tmp_path, grid(a="1110", b="1100", c="1000")).tasks.values())
    assert [task.solved_by for task in tasks] == [3, 2, 1, 0]
    assert tasks[0].value < tasks[1].value < difficulty_from_size(20) < tasks[2].value < tasks[3].value
    assert max(task.error for task in tasks) < SIZE_ERROR
    assert [task.separates_top for task in tasks] == [False, False, True, False]
    assert [task.needs_review for task in tasks] == [False, False, False, True]


def test_the_failure_of_a_strong_system_says_more_than_that_of_a_weak_one(tmp_path):
    tasks = estimated(tmp_path, grid(strong="1111110.", weak="100000.0")).tasks
    assert tasks["t06"].value > tasks["t07"].value + 1
    assert (tasks["t06"].separates_top, tasks["t06"].needs_review) == (None, False)


@pytest.mark.parametrize(
    "trial",
    [
        {"status": "error", "resolved": False},
        {"status": "not_run", "resolved": False},
        {"resolved": False, "crashed": True},
        {"resolved": True, "network": "open"},
        {"resolved": True, "exposure": True},
    ],
    ids=str,
)
def test_a_trial_without_a_verdict_of_its_own_changes_nothing(tmp_path, trial):
    rows = grid(a="1100", b="100.")
    with_trial = estimated(tmp_path, [*rows, {"system": "b", "instance_id": "t03", **trial}])
    assert with_trial == estimated(tmp_path, rows)
    assert (with_trial.tasks["t03"].systems, with_trial.tasks["t03"].needs_review) == (1, False)


def test_a_tampered_trial_is_a_failure(tmp_path):
    tampered = {"system": "b", "instance_id": "t02", "status": "tampered"}
    assert estimated(tmp_path, [*grid(a="101", b="10."), tampered]) == estimated(tmp_path, grid(a="101", b="100"))


def test_a_system_that_may_have_seen_the_tasks_does_not_count(tmp_path):
    public = datetime(2026, 3, 1, tzinfo=UTC)
    older = [row | {"cutoff": "2026-02"} for row in grid(a="10")]
    newer = [row | {"cutoff": "2026-03"} for row in grid(b="11")]
    assert estimated(tmp_path, older + newer, first_public_at=public) == estimated(tmp_path, grid(a="10"))
    assert estimated(tmp_path, newer, first_public_at=public) == NO_RESULTS


def test_systems_that_solve_nothing_flag_nothing(tmp_path):
    estimates = estimated(tmp_path, grid(a="0000", b="0000"))
    assert (len(estimates.tasks), estimates.awaiting_review) == (4, set())


def test_luck_on_one_task_does_not_make_the_best_system(tmp_path):
    lucky = [*grid(a="11000000", b="10000000"), *(row | {"slice": "one"} for row in grid(lucky=".......1"))]
    assert estimated(tmp_path, lucky).best_ability < difficulty_from_size(20)


def test_the_estimate_on_more_systems_wins_and_a_published_approval_holds():
    def rated(systems, **fields):
        return Difficulty.of(systems, 1).model_copy(update={"systems": systems, **fields})

    own = {"a": rated(2), "b": rated(3), "c": rated(3, unsolved=True, needs_review=True)}
    published = {"a": rated(5), "b": rated(2), "c": rated(2, unsolved=True), "d": rated(1)}
    merged = DifficultyEstimates(tasks=own).plus(DifficultyEstimates(tasks=published))
    assert {name: task.value for name, task in merged.tasks.items()} == {"a": 5, "b": 3, "c": 3, "d": 1}
    assert merged.awaiting_review == set()

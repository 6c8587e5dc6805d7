"""Updates the difficulty of tasks with a table of results, starting from the estimate that their size gives."""

from dataclasses import replace

import numpy as np

from freshbench.evaluate.item_response import fit_rasch
from freshbench.evaluate.result_table import ResultTable, SystemResults
from freshbench.evaluate.task_statistics import task_statistics, unassisted_scores
from freshbench.model.difficulty import (
    NO_RESULTS,
    SIZE_ERROR,
    Difficulty,
    DifficultyEstimates,
    difficulty_from_size,
    rounded,
)

MIN_SYSTEMS_TO_FLAG = 2
"""One system fails too many fair tasks for its failure to call for a review."""


def estimate_difficulty(table: ResultTable) -> DifficultyEstimates:
    """Covers the tasks that have a known size, and a verdict of a system that had no help and cannot have seen them."""
    sizes = {task: info.added_lines for task, info in table.tasks.items() if info.added_lines is not None}
    if not sizes or not table.systems:
        return NO_RESULTS
    systems = [_on_fresh_tasks(system, table) for system in table.systems]
    table = ResultTable(systems, {task: table.tasks[task] for task in sizes}, [])
    names, scores = unassisted_scores(table)
    tried, solved = ~np.isnan(scores), scores > 0
    if not tried.any():
        return NO_RESULTS
    fit = fit_rasch(scores, np.array([difficulty_from_size(lines) for lines in sizes.values()]), SIZE_ERROR)
    # Where no system solves anything, the fault is likely to be in their setup and not in a task.
    tried_by_a_solver = tried[solved.any(axis=1)].sum(axis=0) > 0

    statistics = {task.instance_id: task for task in task_statistics(table)}
    tasks = {}
    for column, task_id in enumerate(sizes):
        task = statistics[task_id]
        if not task.systems:
            continue
        solvers = set(names[solved[:, column]])
        unsolved = not solvers and task.systems >= MIN_SYSTEMS_TO_FLAG and bool(tried_by_a_solver[column])
        evidence = {
            "systems": task.systems,
            "solved_by": len(solvers),
            "separates_top": task.suits_frontier if task.top_systems > 1 else None,
            "unsolved": unsolved,
            "needs_review": unsolved,
        }
        estimate = Difficulty.of(float(fit.difficulties[column]), float(fit.errors[column]))
        tasks[task_id] = estimate.model_copy(update=evidence)

    # Luck on a handful of tasks must not make a system the best.
    counts = tried.sum(axis=1)
    best = fit.abilities[2 * counts >= counts.max()].max()
    return DifficultyEstimates(tasks=tasks, best_ability=rounded(float(best)))


def _on_fresh_tasks(system: SystemResults, table: ResultTable) -> SystemResults:
    cutoff = system.cutoff
    if cutoff is None:
        return system
    fresh = {task: rows for task, rows in system.trials.items() if table.dates.get(task, cutoff) >= cutoff}
    return replace(system, trials=fresh)

"""Assembles a report from a table of results, and writes the conclusion and the warnings that open it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from freshbench.evaluate.report.comparisons import SETTING_TITLES, PairComparison, compare_pairs, rank_ranges
from freshbench.evaluate.report.contamination import Contamination, contamination_of
from freshbench.evaluate.report.linked_scores import LinkedScores, link_releases
from freshbench.evaluate.report.scores import SystemScore, score_of
from freshbench.evaluate.report.task_statistics import TaskSetStatistics, TokenCounter, task_set_statistics
from freshbench.evaluate.result_table import ResultTable, SystemResults, short_setting
from freshbench.evaluate.statistics import counted, format_interval, format_points
from freshbench.model.record import Record
from freshbench.model.words import some

_TRIAL_PROBLEMS = {
    "crashed": "failed without changing anything",
    "timed_out": "ran out of time",
    "retried": "was started again after a crash",
}
_EXPECTED_SETTINGS = ("model", "harness", "budget", "network", "slice", "graded_by")


class ScoreReport(Record):
    conclusion: str
    winner: str | None
    """The system that beats every other system on the tasks that are fresh for both."""
    pairs: tuple[PairComparison, ...]
    tasks: int
    warnings: tuple[str, ...]
    systems: tuple[SystemScore, ...]
    """The best system comes first."""
    contamination: Contamination
    linking: LinkedScores | None
    health: TaskSetStatistics


def report_of(table: ResultTable, token_counter: TokenCounter | None = None) -> ScoreReport:
    pairs = compare_pairs(table)
    ranks = rank_ranges(table, pairs)
    scores = [score_of(system, table, ranks[system.name]) for system in table.systems]
    # A high rate on tasks that a system may have seen must not put it first, or above a system that beats it.
    losses = Counter(pair.loser for pair in pairs if pair.winner)
    scores.sort(key=lambda score: (score.not_fresh == score.total, losses[score.name]))
    wins = Counter(pair.winner for pair in pairs if pair.winner)
    winner = next((name for name, count in wins.items() if count == len(scores) - 1), None)
    findings = _comparison_conclusion(pairs, winner) if pairs else _single_system_conclusion(scores[0])
    return ScoreReport(
        conclusion=" ".join([*findings, *_unchecked_freshness(scores)]),
        winner=winner,
        tasks=len(table.tasks),
        warnings=tuple(_warnings(table, scores)),
        systems=tuple(scores),
        pairs=tuple(pairs),
        contamination=contamination_of(table),
        linking=link_releases(table),
        health=task_set_statistics(table, pairs, token_counter or TokenCounter()),
    )


def _single_system_conclusion(score: SystemScore) -> Iterator[str]:
    if score.fresh:
        yield (
            f"{score.name} resolves {format_points(score.fresh.rate)}% of the {counted(score.fresh.total, 'task')} "
            f"fresh for it (95% interval {format_interval(score.fresh)})."
        )
    elif score.not_fresh:
        yield f"No task is fresh for {score.name}, so its score says nothing about tasks that it has not seen."


def _comparison_conclusion(pairs: Sequence[PairComparison], winner: str | None) -> Iterator[str]:
    won = sum(pair.winner is not None for pair in pairs)
    not_always_winning = {name for pair in pairs if pair.tasks for name in (pair.a, pair.b) if name != pair.winner}
    leaders = sorted({pair.winner for pair in pairs if pair.winner} - not_always_winning)
    if winner and len(pairs) == 1:
        yield f"{winner} beats {pairs[0].loser} on the {counted(pairs[0].tasks, 'task')} fresh for both."
    elif winner:
        yield f"{winner} beats each other system on the tasks that are fresh for both."
    elif leaders:
        for name in leaders:
            yield f"{name} beats each system that it can be compared with, on the tasks that are fresh for both."
    elif won:
        yield f"No system beats all the others. Pairs with a winner on the tasks fresh for both: {won} of {len(pairs)}."
    elif any(pair.tasks and pair.freshness == "fresh" for pair in pairs):
        yield "There is no winner: the tasks that are fresh for both systems of a pair do not show which is better."
    else:
        yield "No winner is named."
    stale = [f"{pair.a} and {pair.b}" for pair in pairs if pair.common_tasks and not pair.tasks]
    if len(stale) == 1:
        yield f"No task is fresh for both {stale[0]}."
    elif stale:
        yield f"In {len(stale)} of {len(pairs)} pairs, such as {stale[0]}, no task is fresh for both."
    disjoint = sum(not pair.common_tasks for pair in pairs)
    if disjoint:
        yield f"Pairs with no task in common: {disjoint} of {len(pairs)}."


def _unchecked_freshness(scores: Sequence[SystemScore]) -> Iterator[str]:
    unchecked = [score for score in scores if score.not_fresh is None]
    without_cutoff = [score.name for score in unchecked if not score.cutoff]
    undated = [score.name for score in unchecked if "window" not in score.by]
    if without_cutoff:
        yield f"Freshness is not checked for {some(without_cutoff)}: no cutoff is known. Give --cutoff."
    if undated:
        yield f"The tasks of {some(undated)} have no dates to check a cutoff against. Give --tasks or --release."


def _warnings(table: ResultTable, scores: Sequence[SystemScore]) -> Iterator[str]:
    for score in scores:
        if score.not_fresh:
            yield (
                f"{score.name} may have seen {score.not_fresh} of its {counted(score.total, 'task')}, which are not "
                "dated after its cutoff. Its overall rate includes those tasks, but comparisons leave them out."
            )
    yield from table.warnings
    for score in scores:
        yield from _score_warnings(score)
    for system in table.systems:
        yield from _trial_warnings(system)
    if len(scores) == 1:
        yield "There is one system, so nothing is compared."
    else:
        yield from _setup_warnings(scores)
    if not any(score.resolved for score in scores):
        yield "No task is resolved. Check the agents' logs, and try the grader with `freshbench grade --reference`."


def _score_warnings(score: SystemScore) -> Iterator[str]:
    name, trials, conduct = score.name, score.trials, score.conduct
    if score.missing:
        count = f"{len(score.missing)} of {score.total} tasks"
        yield f"{name} has no result for {count}. Missing tasks count as unresolved: {some(score.missing)}."
    if score.no_verdict and score.no_verdict == trials.total:
        yield f"No trial of {name} has a verdict: all {score.no_verdict} ended with an error or did not run."
    elif score.no_verdict:
        count = counted(score.no_verdict, "trial")
        yield f"{name} has no verdict for {count} (an error, not run, or empty). They count as unresolved."
    if trials.least < trials.most:
        yield f"{name} has from {trials.least} to {trials.most} trials of a task. Each task counts once."
    if conduct.assisted:
        yield (
            f"{name} could read the answer, or had an open network, in {conduct.assisted} of its successes. "
            f"Without those its rate is {format_points(conduct.unaided.rate)}%."
        )
    if conduct.attempted:
        yield f"{name} looked for the answer in {conduct.attempted} of {counted(trials.total, 'trial')}."


def _trial_warnings(system: SystemResults) -> Iterator[str]:
    mixed = [title for key, title in SETTING_TITLES.items() if len(system.setup.get(key, ())) > 1]
    if mixed:
        yield f"The results of {system.name} mix more than one {', '.join(mixed)}."
    for field, problem in _TRIAL_PROBLEMS.items():
        count = sum(getattr(row, field) for row in system.rows)
        if count:
            yield f"{system.name} {problem} in {count} of {counted(len(system.rows), 'trial')}."
    rebuilt = sum(row.rebuilt for row in system.rows)
    if rebuilt:
        yield f"{system.name} ran {counted(rebuilt, 'trial')} in snapshots that differ from the published ones."


def _setup_warnings(scores: Sequence[SystemScore]) -> Iterator[str]:
    for key, title in SETTING_TITLES.items():
        names_by_value = defaultdict[str, list[str]](list)
        for score in scores:
            if key in score.setup:
                names_by_value[score.setup[key]].append(score.name)
        if len(names_by_value) > 1:
            values = [f"{short_setting(key, value)[:80]} ({some(names, 2)})" for value, names in names_by_value.items()]
            effect = " Each pair is compared only on tasks that it shares." if key == "slice" else ""
            yield f"The systems differ in {title}: {some(values, 4)}.{effect}"
    unstated = [SETTING_TITLES[key] for key in _EXPECTED_SETTINGS if any(key not in score.setup for score in scores)]
    if unstated:
        yield f"Not every system states its {', '.join(unstated)}, so the systems may differ in these."

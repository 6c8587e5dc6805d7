"""Assembles a report, with its conclusion and warnings, and lays it out as sections of sentences and tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from freshbench.evaluate.comparisons import SETTING_TITLES, PairComparison, compare_pairs, describe_winners, rank_ranges
from freshbench.evaluate.contamination import Contamination, contamination_of
from freshbench.evaluate.linked_scores import LinkedScores, link_releases
from freshbench.evaluate.result_table import ResultTable, SystemResults, short_setting
from freshbench.evaluate.scores import AssistanceCounts, SystemScore, group_order, score_of
from freshbench.evaluate.statistics import Rate, counted, format_interval, format_points
from freshbench.evaluate.task_statistics import TaskSetStatistics, TokenCounter, task_set_statistics
from freshbench.model.difficulty import NO_RESULTS, Difficulty, DifficultyEstimates
from freshbench.model.errors import some
from freshbench.model.record import Record

MAX_PAIRS_DESCRIBED = 10
MAX_UNFOLDED_ROWS = 36
NONE = "-"
NOT_CHECKED = "not checked"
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


def report_of(
    table: ResultTable, token_counter: TokenCounter | None = None, estimates: DifficultyEstimates = NO_RESULTS
) -> ScoreReport:
    pairs = compare_pairs(table)
    ranks = rank_ranges(table, pairs)
    scores = [score_of(system, table, ranks[system.name]) for system in table.systems]
    # A high rate on tasks that a system may have seen must not put it first, or above a system that beats it.
    losses = Counter(pair.loser for pair in pairs if pair.winner)
    scores.sort(key=lambda score: (score.not_fresh == score.total, losses[score.name]))
    wins = Counter(pair.winner for pair in pairs if pair.winner)
    winner = next((name for name, count in wins.items() if count == len(scores) - 1), None)
    findings = describe_winners(pairs, winner) if pairs else _single_system_conclusion(scores[0])
    return ScoreReport(
        conclusion=" ".join([*findings, *_unchecked_freshness(scores)]),
        winner=winner,
        tasks=len(table.tasks),
        warnings=tuple(_warnings(table, scores)),
        systems=tuple(scores),
        pairs=tuple(pairs),
        contamination=contamination_of(table),
        linking=link_releases(table),
        health=task_set_statistics(table, pairs, token_counter or TokenCounter(), estimates),
    )


def _single_system_conclusion(score: SystemScore) -> Iterator[str]:
    if score.fresh:
        yield (
            f"{score.name} resolves {format_points(score.fresh.rate)}% of the {counted(score.fresh.total, 'task')} "
            f"fresh for it (95% interval {format_interval(score.fresh)})."
        )
    elif score.not_fresh:
        yield f"No task is fresh for {score.name}, so its score says nothing about tasks that it has not seen."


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


class ReportTable(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    is_detail: bool = False
    """The page folds such a table, and the terminal shows it only with --all."""


Part = str | ReportTable


def sections_of(report: ScoreReport) -> dict[str, list[Part]]:
    """The parts of each section, by its title. A section may be empty."""
    return {
        "Comparisons": list(_comparisons(report)),
        "Scores": list(_scores(report.systems)),
        "Assistance": list(_assistance(report.systems)),
        "Trials": list(_trials(report.systems)),
        "Cost": list(_cost(report.systems)),
        "Breakdowns": list(_breakdowns(report.systems)),
        "Contamination": list(_contamination(report)),
        "Releases": list(_releases(report)),
        "Task statistics": list(_task_statistics(report.health)),
    }


def _percent(share: float | None) -> str:
    return NONE if share is None else f"{format_points(share)}%"


def _number(value: float | None, form: str) -> str:
    return NONE if value is None else format(value, form)


def _fraction(rate: Rate) -> str:
    return f"{round(rate.resolved, 2):,}/{rate.total:,}"


def _range(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"


def _fresh_rate(score: SystemScore) -> str:
    if score.fresh:
        return f"{_percent(score.fresh.rate)} of {score.fresh.total:,}"
    return NOT_CHECKED if score.not_fresh is None else "none is fresh"


def _rate_with_interval(rate: Rate) -> str:
    return f"{_percent(rate.rate)} ({format_interval(rate)})"


def _stricter_cells(score: SystemScore) -> tuple[str, str]:
    rate = score.stricter
    checked = f"{rate.checked if rate else 0:,} of {score.trials.resolved:,}"
    return _rate_with_interval(rate) if rate else NOT_CHECKED, checked


def _scores(scores: Sequence[SystemScore]) -> Iterator[Part]:
    stricter_head = ("stricter rate", "checks ran on") if any(score.stricter for score in scores) else ()
    series_head = ("requirements met",) if any(score.requirements_met is not None for score in scores) else ()
    rows = [
        (
            score.name,
            _fresh_rate(score),
            _percent(score.rate),
            format_interval(score),
            format_interval(score.clustered) if score.clustered else NONE,
            _fraction(score),
            _range(*score.rank),
            *(_stricter_cells(score) if stricter_head else ()),
            *(NONE if score.requirements_met is None else _percent(score.requirements_met) for _ in series_head),
        )
        for score in scores
    ]
    head = ("system", "fresh tasks", "all tasks", "95% interval", "clustered", "resolved", "rank", *stricter_head)
    yield ReportTable((*head, *series_head), rows)
    yield (
        "A task is fresh for a system if it was first public after that system's cutoff. Both intervals are for all "
        "tasks. The first is Wilson's interval. The second is clustered by repository, and needs several "
        "repositories. A rank is a range if the comparisons do not settle it."
    )
    if stricter_head:
        yield (
            "The stricter rate is for all tasks, and counts a success as unresolved if it differs from the reference "
            "fix on a held-out check. Next to it are the resolved trials on which such checks ran; the others stay "
            "resolved. A correct patch can differ too, so ranks and comparisons use the plain rate."
        )
    if series_head:
        yield "Requirements met is the mean over the series tasks, of the share of requirements whose tests all pass."
    keys = [key for key in SETTING_TITLES if any(key in score.setup for score in scores)]
    if keys:
        setups = [(score.name, *(short_setting(key, score.setup.get(key, NONE)) for key in keys)) for score in scores]
        yield ReportTable(("system", *(SETTING_TITLES[key] for key in keys)), setups, "Setups", is_detail=True)


def _comparisons(report: ScoreReport) -> Iterator[Part]:
    pairs = described = report.pairs
    if len(pairs) > MAX_PAIRS_DESCRIBED:
        neighbours = set(map(frozenset, pairwise(score.name for score in report.systems[:6])))
        described = tuple(pair for pair in pairs if frozenset((pair.a, pair.b)) in neighbours)
        significant = sum(pair.significant for pair in pairs)
        yield f"In {significant} of {len(pairs)} pairs the gap exceeds the noise. The best, each against the next:"
    for pair in sorted(described, key=lambda pair: (not pair.winner, not pair.tasks)):
        advantages = [f"{better} does better on {some(tasks)}." for better, _, tasks in _disagreements(pair)]
        yield "\n".join([pair.sentence, *advantages])
    rows = [
        (
            *(pair.a, pair.b, pair.winner or NONE, pair.freshness, f"{pair.tasks} of {pair.common_tasks}"),
            *(format_points(pair.gap), format_interval(pair), f"{len(pair.only_a)} : {len(pair.only_b)}"),
            *(f"{pair.p_value:.2g}", f"{pair.p_adjusted:.2g}", "yes" if pair.significant else "no"),
        )
        for pair in pairs
        if pair.tasks
    ]
    head = ("first", "second", "winner", "freshness", "tasks", "gap", "95% interval", "tasks won", "p", "adjusted")
    if rows:
        yield ReportTable((*head, "exceeds noise"), rows, "Every pair", is_detail=True)
    sides = [(better, worse, ", ".join(tasks)) for pair in described for better, worse, tasks in _disagreements(pair)]
    if sides:
        yield ReportTable(("better", "worse", "tasks"), sides, "Where systems disagree", is_detail=True)


def _disagreements(pair: PairComparison) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    if pair.only_a:
        yield pair.a, pair.b, pair.only_a
    if pair.only_b:
        yield pair.b, pair.a, pair.only_b


def _assistance(scores: Sequence[SystemScore]) -> Iterator[Part]:
    if not any(score.setup.get("network") or score.conduct.findings or score.conduct.audited for score in scores):
        yield "Not checked. The results hold no audit of the agents' logs."
        return
    rows = []
    for score in scores:
        counts = score.conduct
        unaided = _rate_with_interval(counts.unaided)
        exposed = counts.exposed if counts.exposed or not counts.not_audited else NOT_CHECKED
        figures = (score.trials.resolved, exposed, counts.open_network, counts.not_audited)
        rows.append((score.name, unaided, *map(str, figures), _attempts(counts)))
    head = ("system", "unaided rate", "successes", "exposed", "open network", "not audited", "attempts")
    yield ReportTable(head, rows)
    yield (
        "The unaided rate counts a success as unresolved if the agent was shown the answer or had an open network. "
        "Attempts are trials in which the agent looked for the answer, whether or not it found it."
    )
    findings = [(score.name, finding) for score in scores for finding in score.conduct.findings]
    first_of_kind = {(name, finding.kind): finding for name, finding in reversed(findings)}
    for (name, kind), finding in sorted(first_of_kind.items()):
        yield f"{name}, {kind}, first on {finding.instance_id}: {' '.join(finding.evidence.split())[:200]}"
    listed = [(name, found.instance_id, found.trial, found.kind, found.evidence[:500]) for name, found in findings]
    if listed:
        yield ReportTable(("system", "task", "trial", "kind", "evidence"), listed, "Every finding", is_detail=True)


def _attempts(counts: AssistanceCounts) -> str:
    if counts.attempted is not None:
        return f"at least {counts.attempted}" if counts.not_checked else str(counts.attempted)
    if counts.audited:
        return f"{NOT_CHECKED} in {counts.not_checked} of {counts.audited + counts.not_checked} trials"
    return NOT_CHECKED


def _trials(scores: Sequence[SystemScore]) -> Iterator[Part]:
    if all(score.trials.most == 1 for score in scores):
        return
    ks = sorted({1, *(score.trials.least for score in scores)})
    rows = []
    for score in scores:
        trials = score.trials
        shares = [*map(trials.pass_at_k.get, ks), trials.pass_all_k[trials.least], trials.consistency]
        rows.append((score.name, _range(trials.least, trials.most), *map(_percent, shares)))
    yield ReportTable(("system", "trials", *(f"pass@{k}" for k in ks), "every trial", "consistency"), rows)
    yield "pass@k is the chance that one of k trials resolves a task. A task is consistent if its trials agree."


def _cost(scores: Sequence[SystemScore]) -> Iterator[Part]:
    rows = []
    for score in scores:
        spent = score.spent
        dollars = (_number(spent.cost, ",.3f"), _number(spent.cost_per_resolved, ",.3f"))
        tokens = (_number(spent.input_tokens, ",.0f"), _number(spent.output_tokens, ",.0f"))
        rows.append((score.name, _percent(score.rate), *dollars, *tokens, _number(spent.seconds, ",.1f")))
    if any(cell != NONE for row in rows for cell in row[2:]):
        yield ReportTable(
            ("system", "rate", "USD a trial", "USD a success", "tokens in", "tokens out", "seconds"), rows
        )
    partly_priced = [score.name for score in scores if 0 < score.spent.trials_with_cost < score.trials.total]
    if partly_priced:
        yield f"Only some trials of {some(partly_priced)} state a cost, so the means cover only those trials."


def _breakdowns(scores: Sequence[SystemScore]) -> Iterator[Part]:
    for kind in dict.fromkeys(kind for score in scores for kind in score.by):
        rows = [
            (group, score.name, _percent(rate.rate), format_interval(rate), _fraction(rate))
            for score in scores
            for group, rate in score.by.get(kind, {}).items()
        ]
        rows.sort(key=lambda row: group_order(row[0]))
        head = (kind, "system", "rate", "95% interval", "resolved")
        yield ReportTable(head, rows, f"By {kind}", is_detail=len(rows) > MAX_UNFOLDED_ROWS)


def _contamination(report: ScoreReport) -> Iterator[Part]:
    found = report.contamination
    yield from (contrast.sentence for contrast in sorted(found.contrasts, key=lambda contrast: not contrast.is_sign))
    if found.contrasts:
        yield found.caveat
    for cause, names in found.not_checked.items():
        yield f"Not checked for {some(names)}. {cause}" if len(names) < len(report.systems) else f"Not checked. {cause}"


def _releases(report: ScoreReport) -> Iterator[Part]:
    linking = report.linking
    if linking is None:
        return
    rows = []
    for score in linking.scores:
        own = (score.system, short_setting("release", score.release), _percent(score.rate))
        anchor = f"{_fraction(score.anchor)} ({format_interval(score.anchor)})"
        rows.append((*own, anchor, _percent(score.linked), format_interval(score)))
    if rows:
        yield ReportTable(("system", "release", "own rate", "anchor", "linked", "95% interval"), rows)
    yield f"Linked scores use the scale of the release {short_setting('release', linking.scale)}. {linking.caveat}"
    if linking.not_linked:
        yield f"Not linked, because they share no anchor task with that release: {some(linking.not_linked)}."


def _task_statistics(statistics: TaskSetStatistics) -> Iterator[Part]:
    if statistics.saturation:
        yield statistics.saturation.sentence
    judged = sum(task.pass_rate is not None for task in statistics.tasks)
    yield f"These figures are for the {counted(judged, 'task')} with a verdict on an unassisted trial."
    for title, tasks in (
        ("Solved by no system", statistics.floor),
        ("Solved by every system in every trial", statistics.ceiling),
        ("Solved more often by the weaker systems, which may be chance", statistics.inverted),
    ):
        yield f"{title}: {len(tasks)} ({some(tasks)})." if tasks else f"{title}: 0."
    flagged = [task.instance_id for task in statistics.tasks if task.estimate and task.estimate.needs_review]
    if flagged:
        yield f"Flagged for a fairness review, as they may be unfair and not hard: {len(flagged)} ({some(flagged)})."
    sizes = [task.statement_tokens for task in statistics.tasks if task.statement_tokens is not None]
    if sizes:
        extent = f"from {min(sizes):,} to {max(sizes):,} tokens, with a median of {median(sizes):,.0f}"
        yield f"Sizes of {counted(len(sizes), 'statement')}: {extent}. Counted by {statistics.tokenizer}."
    else:
        yield "The statements are not known, so their sizes are not given. Give --tasks or --release."
    rows = [
        (
            *(task.instance_id, str(task.systems), _percent(task.pass_rate), _number(task.discrimination, ".2f")),
            *(_estimate(task.estimate), task.flag or "", _number(task.statement_tokens, ",")),
        )
        for task in sorted(statistics.tasks, key=lambda task: -(task.difficulty or 0))
    ]
    head = ("task", "systems", "pass rate", "discrimination", "estimate", "flag", "tokens")
    yield ReportTable(head, rows, "Each task", is_detail=True)


def _estimate(difficulty: Difficulty | None) -> str:
    if difficulty is None:
        return NONE
    band = "needs review" if difficulty.needs_review else difficulty.band
    return f"{band} ({difficulty.value:+.1f}, error {difficulty.error:.1f})"

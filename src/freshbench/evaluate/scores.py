"""Each system's score: its resolve rate, pass@k, cost, assisted successes, breakdowns, and links across releases."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np
from scipy.special import expit

from freshbench.evaluate.result_table import ResultTable, SystemResults, mean
from freshbench.evaluate.statistics import ALPHA, ClusteredInterval, ConfidenceInterval, Floats, Rate, all_of, clustered
from freshbench.model.record import Value

MAX_K = 10
BOOTSTRAP_DRAWS = 1000
_CAVEAT = "A linked score is an estimate. It assumes that the anchor measures the same skill as the other tasks."
_Group = tuple[str, tuple[str, ...]]
"""A release, and the tasks of it that some systems ran."""


class TrialStatistics(Value):
    least: int
    most: int
    """The smallest and the largest number of trials that a task has."""
    resolved: int
    total: int
    pass_at_k: dict[int, float]
    """The probability that at least one of k trials resolves a task."""
    pass_all_k: dict[int, float]
    consistency: float | None
    """Among the tasks with several verdicts, the share whose verdicts all agree."""


class CostStatistics(Value):
    """Means per trial, over the trials that state the figure. Costs are in US dollars."""

    cost: float | None
    input_tokens: float | None
    output_tokens: float | None
    seconds: float | None
    trials_with_cost: int
    total_cost: float | None
    cost_per_resolved: float | None


class TrialFinding(Value):
    instance_id: str
    trial: str
    resolved: bool
    kind: str
    evidence: str


class AssistanceCounts(Value):
    """Counts of the trials in which the agent was assisted, or looked for the answer."""

    assisted: int
    """Successes in which the agent could read the answer or had an open network."""
    exposed: int
    open_network: int
    not_audited: int
    """Successes whose trajectory was not read in full."""
    attempted: int | None
    """Trials in which the agent looked for the answer. None if there are none, but some log was not read."""
    audited: int
    """Trials, resolved or not, whose trajectory was read in full."""
    not_checked: int
    """All the other trials."""
    unaided: Rate
    """The rate with the assisted successes counted as unresolved."""
    findings: tuple[TrialFinding, ...]


class _SystemName(Value):
    """A base class, so that the name comes first in the JSON."""

    name: str


class SystemScore(Rate, _SystemName):
    fresh: Rate | None
    """The rate on the tasks that were first public after the system's cutoff. None if there are none."""
    not_fresh: int | None
    """The number of other tasks. None if the cutoff is unknown or no task has a date."""
    clustered: ClusteredInterval | None
    rank: tuple[int, int]
    """The best and the worst rank that the comparisons allow."""
    missing: tuple[str, ...]
    no_verdict: int
    setup: dict[str, str]
    date: datetime | None
    cutoff: datetime | None
    trials: TrialStatistics
    spent: CostStatistics
    conduct: AssistanceCounts
    by: dict[str, dict[str, Rate]]


def score_of(system: SystemResults, table: ResultTable, rank: tuple[int, int]) -> SystemScore:
    repos = [table.tasks[task].repo for task in system.scores]
    values = list(system.scores.values())
    older, fresh = table.split_at_cutoff(system, system.scores)
    return SystemScore(
        **dict(Rate.of(values)),
        name=system.name,
        fresh=Rate.of(fresh) if fresh else None,
        not_fresh=len(values) - len(fresh) if older or fresh else None,
        clustered=clustered(values, [repo or "" for repo in repos]) if any(repos) else None,
        rank=rank,
        missing=tuple(task for task, rows in system.trials.items() if not rows),
        no_verdict=sum(row.resolved is None for row in system.rows),
        setup={key: " | ".join(stated) for key, stated in system.setup.items()},
        date=max((row.date for row in system.rows if row.date), default=None),
        cutoff=system.cutoff,
        trials=_trial_statistics(system),
        spent=_cost_statistics(system),
        conduct=_assistance_counts(system),
        by=_breakdowns(system, table),
    )


def _trial_statistics(system: SystemResults) -> TrialStatistics:
    # How many tasks were resolved in c of n trials, by (c, n).
    tallies = Counter[tuple[int, int]]()
    agreeing = []
    for rows in filter(None, system.trials.values()):
        verdicts = [row.resolved for row in rows if row.resolved is not None]
        tallies[sum(verdicts), len(rows)] += 1
        if len(verdicts) > 1:
            agreeing.append(len(set(verdicts)) == 1)
    tasks = len(system.trials)
    least = min((n for _, n in tallies), default=1)
    ks = sorted({*range(1, min(least, MAX_K) + 1), least})
    return TrialStatistics(
        least=least,
        most=max((n for _, n in tallies), default=1),
        resolved=sum(bool(row.resolved) for row in system.rows),
        total=len(system.rows),
        pass_at_k={k: math.fsum(m * (1 - all_of(k, n - c, n)) for (c, n), m in tallies.items()) / tasks for k in ks},
        pass_all_k={k: math.fsum(m * all_of(k, c, n) for (c, n), m in tallies.items()) / tasks for k in ks},
        consistency=mean(agreeing) if agreeing else None,
    )


def _cost_statistics(system: SystemResults) -> CostStatistics:
    def mean_of(key: str) -> float | None:
        stated = [getattr(row, key) for row in system.rows if getattr(row, key) is not None]
        return math.fsum(stated) / len(stated) if stated else None

    priced = [row for row in system.rows if row.cost is not None]
    total = math.fsum(row.cost or 0 for row in priced)
    resolved = sum(bool(row.resolved) for row in priced)
    return CostStatistics(
        **{key: mean_of(key) for key in ("cost", "input_tokens", "output_tokens", "seconds")},
        trials_with_cost=len(priced),
        total_cost=total if priced else None,
        cost_per_resolved=total / resolved if resolved else None,
    )


def _assistance_counts(system: SystemResults) -> AssistanceCounts:
    successes = [row for row in system.rows if row.resolved]
    attempted = sum(any(kind.startswith("attempt") for kind, _ in row.findings) for row in system.rows)
    audited = sum(row.is_audited for row in system.rows)
    return AssistanceCounts(
        assisted=sum(row.is_assisted for row in successes),
        exposed=sum(row.is_exposed for row in successes),
        open_network=sum(row.is_open for row in successes),
        not_audited=sum(not row.is_audited for row in successes),
        attempted=attempted if attempted or 0 < audited == len(system.rows) else None,
        audited=audited,
        not_checked=len(system.rows) - audited,
        unaided=Rate.of(list(system.unaided.values())),
        findings=tuple(
            TrialFinding(instance_id=task, trial=row.trial, resolved=bool(row.resolved), kind=kind, evidence=evidence)
            for task, rows in system.trials.items()
            for row in rows
            for kind, evidence in row.findings
        ),
    )


def _breakdowns(system: SystemResults, table: ResultTable) -> dict[str, dict[str, Rate]]:
    kinds: dict[str, Callable[[str], Iterable[str | None]]] = {
        "set": lambda task: system.sets[task] or [None],
        "window": lambda task: [table.windows.get(task)],
        "category": lambda task: [table.tasks[task].category],
        "difficulty": lambda task: [table.tasks[task].difficulty],
        "repository": lambda task: [table.tasks[task].repo],
    }
    found = {}
    for kind, groups_of in kinds.items():
        groups = defaultdict[str | None, list[float]](list)
        for task, score in system.scores.items():
            for group in groups_of(task):
                groups[group].append(score)
        if any(groups):
            found[kind] = {name or "not known": Rate.of(groups[name]) for name in sorted(groups, key=group_order)}
    return found


def group_order(group: str | None) -> tuple[int, str]:
    return {"easy": 0, "medium": 1, "hard": 2, None: 4, "not known": 4}.get(group, 3), group or ""


class LinkedScore(ConfidenceInterval):
    system: str
    release: str
    rate: float
    anchor: Rate
    """The rate on the anchor tasks that this release shares with the release of the scale."""
    linked: float


class LinkedScores(Value):
    scale: str
    """The release whose scale is used."""
    scores: tuple[LinkedScore, ...]
    not_linked: tuple[str, ...]
    """The systems whose release shares no anchor task with that release."""
    caveat: str = _CAVEAT


def link_releases(table: ResultTable) -> LinkedScores | None:
    """Put scores from different releases on one scale, using the anchor tasks that the releases share.

    A release's shift is how much easier it is than the anchor, in log odds, for the systems that ran it. To link a
    score, we subtract the shift of its own release and add the shift of the newest release.
    """
    groups = defaultdict[_Group, list[SystemResults]](list)
    for system in table.systems:
        release = system.setup.get("release_version") or system.setup.get("release")
        # A run without any verdict would make its release look harder than it is.
        if release and system.informative_trials:
            groups[release[0], tuple(system.scores)].append(system)
    if len({release for release, _ in groups}) < 2:
        return None

    def recency(group: _Group) -> tuple[float, str, int]:
        release, tasks = group
        newest = max((table.dates[task].timestamp() for task in tasks if task in table.dates), default=0)
        return newest, re.sub(r"\d+", lambda number: number[0].zfill(12), release), len(tasks)

    scale = max(groups, key=recency)
    scores: list[LinkedScore] = []
    for (name, _), systems in groups.items():
        scores += _link(table, name, systems, groups[scale])
    linked = {score.system for score in scores}
    return LinkedScores(
        scale=scale[0],
        scores=tuple(sorted(scores, key=lambda score: (-score.linked, score.system))),
        not_linked=tuple(system.name for group in groups.values() for system in group if system.name not in linked),
    )


def _link(
    table: ResultTable, release: str, group: Sequence[SystemResults], scale: Sequence[SystemResults]
) -> Iterator[LinkedScore]:
    scale_sets = scale[0].sets
    anchor = [task for task, sets in group[0].sets.items() if "anchor" in sets and "anchor" in scale_sets.get(task, ())]
    if not anchor:
        return
    pooled = [
        _pooled(group, list(group[0].scores)),
        _pooled(group, anchor),
        _pooled(scale, list(scale[0].scores)),
        _pooled(scale, anchor),
    ]
    odds = _log_odds(table.matrix([*pooled, *(system.scores for system in group)]))
    shift = odds[:, 1] - odds[:, 0] + odds[:, 2] - odds[:, 3]
    linked = expit(odds[:, 4:] + shift[:, None])
    lows, highs = np.quantile(linked[1:], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    for at, system in enumerate(group):
        own = Rate.of(list(system.scores.values()))
        rate, low, high = (
            (own.rate, own.ci_low, own.ci_high) if group is scale else (linked[0, at], lows[at], highs[at])
        )
        on_anchor = Rate.of([system.scores[task] for task in anchor])
        yield LinkedScore(
            system=system.name, release=release, rate=own.rate, anchor=on_anchor, linked=rate, ci_low=low, ci_high=high
        )


def _pooled(group: Sequence[SystemResults], tasks: Sequence[str]) -> dict[str, float]:
    return {task: sum(system.scores[task] for system in group) / len(group) for task in tasks}


def _log_odds(scores: Floats) -> Floats:
    """The log odds of each row: first as observed, then in each draw of a seeded Bayesian bootstrap over the tasks.

    Half a task is added to each side, so that rates of 0 and 1 have finite odds.
    """
    random = np.random.default_rng(0)
    hits, misses = np.nan_to_num(scores), np.nan_to_num(1 - scores)
    odds = [(hits.sum(axis=1) + 0.5) / (misses.sum(axis=1) + 0.5)]
    for _ in range(BOOTSTRAP_DRAWS):
        weights = random.exponential(size=scores.shape[1])
        hit, miss = random.gamma(0.5, size=2)
        odds.append((hits @ weights + hit) / (misses @ weights + miss))
    return np.asarray(np.log(odds), dtype=float)

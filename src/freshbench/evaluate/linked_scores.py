"""Links the scores of different releases through the anchor tasks that they share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import expit

from freshbench.evaluate.result_table import ResultTable, SystemResults
from freshbench.evaluate.statistics import ALPHA, ConfidenceInterval, Floats, Rate
from freshbench.model.record import Value

BOOTSTRAP_DRAWS = 1000
_CAVEAT = "A linked score is an estimate. It assumes that the anchor measures the same skill as the other tasks."
_Group = tuple[str, tuple[str, ...]]
"""A release, and the tasks of it that some systems ran."""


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
    scores = [score for (name, _), systems in groups.items() for score in _link(table, name, systems, groups[scale])]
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
    pooled = [_pooled(systems, tasks) for systems in (group, scale) for tasks in (systems[0].scores, anchor)]
    odds = _log_odds(table.matrix([*pooled, *(system.scores for system in group)]))
    shift = odds[:, 1] - odds[:, 0] + odds[:, 2] - odds[:, 3]
    linked = expit(odds[:, 4:] + shift[:, None])
    lows, highs = np.quantile(linked[1:], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    for at, system in enumerate(group):
        own = Rate.of(system.scores.values())
        rate, low, high = (
            (own.rate, own.ci_low, own.ci_high) if group is scale else (linked[0, at], lows[at], highs[at])
        )
        on_anchor = Rate.of([system.scores[task] for task in anchor])
        yield LinkedScore(
            system=system.name, release=release, rate=own.rate, anchor=on_anchor, linked=rate, ci_low=low, ci_high=high
        )


def _pooled(group: Sequence[SystemResults], tasks: Iterable[str]) -> dict[str, float]:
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

"""Intervals and tests. The unit is the task: its trials are averaged, as they are not independent."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from freshbench.model.record import Value

ALPHA = 0.05
Z = float(special.ndtri(1 - ALPHA / 2))
Floats = NDArray[np.float64]
_FINEST = 120
"""A difference between two means of trials is rounded to no finer a step than one in this many."""


class Interval(Value):
    ci_low: float
    ci_high: float


class _Counted(Value):
    resolved: int | float
    total: int
    rate: float


class Rate(Interval, _Counted):
    """With its 95% Wilson interval. Over several trials, `resolved` is the sum of the tasks' means."""

    @classmethod
    def of(cls, scores: Sequence[float]) -> Self:
        resolved = round(math.fsum(scores), 9)
        low, high = wilson(rate := resolved / len(scores), len(scores))
        count = int(resolved) if resolved.is_integer() else resolved
        return cls(resolved=count, total=len(scores), rate=rate, ci_low=low, ci_high=high)


class Clustered(Interval):
    repositories: int
    standard_error: float
    effective_tasks: float


class Gap(Interval):
    gap: float
    p_value: float


def wilson(rate: float, size: float, z: float = Z) -> tuple[float, float]:
    """scipy's takes only whole counts."""
    middle = (rate + z * z / (2 * size)) / (1 + z * z / size)
    half = z * math.sqrt(rate * (1 - rate) / size + (z / (2 * size)) ** 2) / (1 + z * z / size)
    return 0.0 if rate == 0 else max(middle - half, 0.0), 1.0 if rate == 1 else min(middle + half, 1.0)


def clustered(scores: Sequence[float], repos: Sequence[str]) -> Clustered | None:
    """Wilson's interval for as many independent tasks as would give the jackknife's error, with Student's t.

    The usual sandwich error is too small when repositories are few and one is large, which is the normal case.
    For the same reason the degrees of freedom are at most the number of equal repositories that they amount to.
    """
    names, which = np.unique(repos, return_inverse=True)
    if (count := len(names)) < 2:
        return None
    sums, sizes = np.bincount(which, scores), np.bincount(which)
    rate = min(float(sums.sum() / len(scores)), 1.0)
    without = (sums.sum() - sums) / (len(scores) - sizes)
    variance = float((count - 1) / count * ((without - rate) ** 2).sum())
    size = min(rate * (1 - rate) / variance, len(scores)) if variance > 1e-18 else len(scores)
    freedom = min(count - 1, len(scores) ** 2 / (sizes**2).sum())
    low, high = wilson(rate, size, float(special.stdtrit(freedom, 1 - ALPHA / 2)))
    return Clustered(
        ci_low=low, ci_high=high, repositories=count, standard_error=math.sqrt(variance), effective_tasks=size
    )


def paired(differences: Floats) -> Gap:
    """The exact test of the differences' signs, which is McNemar's for one trial, and Bonett and Price's interval."""
    size = len(differences) + 2
    middle = float(differences.sum()) / size
    # They add a win for each side. Over several trials, that is as large as the largest that was seen.
    added = float(np.abs(differences).max(initial=0)) or 1.0
    half = Z * math.sqrt(((float((differences**2).sum()) + 2 * added**2) / size - middle**2) / size)
    return Gap(
        gap=round(float(differences.mean()), 12) + 0.0 if len(differences) else 0.0,
        ci_low=max(middle - half, -1.0),
        ci_high=min(middle + half, 1.0),
        p_value=_flipped(differences[np.abs(differences) > 1e-9]),
    )


def _flipped(differences: Floats) -> float:
    """The chance of so large a sum if each difference could as well have had the other sign."""
    if not len(differences):
        return 1.0
    steps = np.maximum(np.rint(np.abs(differences) * _step(np.unique(np.abs(differences)))), 1).astype(int)
    steps //= np.gcd.reduce(steps)
    fewer = int(min(steps[differences > 0].sum(), steps[differences < 0].sum()))
    if steps.max() == 1:
        return min(2 * float(special.bdtr(fewer, len(steps), 0.5)), 1.0)
    chances = np.zeros(fewer + 1)
    chances[0] = 1
    for step in steps:
        chances[step:] += chances[: max(fewer + 1 - step, 0)].copy()
        chances /= 2
    return min(2 * float(chances.sum()), 1.0)


def _step(sizes: Floats) -> int:
    return next((n for n in range(1, _FINEST) if np.abs(sizes * n - np.rint(sizes * n)).max() < 1e-7), _FINEST)


def unpaired(first: Rate, second: Rate) -> Gap:
    """Newcombe's interval and Fisher's exact test, for rates on different tasks."""
    from scipy import stats

    gap = first.rate - second.rate
    # Means of trials are rounded towards each other, so that rounding never makes a gap.
    rounded = (math.floor, math.ceil) if gap > 0 else (math.ceil, math.floor)
    counts = [(way(one.resolved), one.total) for way, one in zip(rounded, (first, second), strict=True)]
    is_kept = (counts[0][0] / first.total - counts[1][0] / second.total) * gap > 0
    return Gap(
        gap=gap,
        ci_low=gap - math.hypot(first.rate - first.ci_low, second.ci_high - second.rate),
        ci_high=gap + math.hypot(first.ci_high - first.rate, second.rate - second.ci_low),
        p_value=float(stats.fisher_exact([[k, n - k] for k, n in counts]).pvalue) if is_kept else 1.0,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """So that the chance of any false finding among them all is at most 5%."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]


def all_of(k: int, hits: int, trials: int) -> float:
    """The chance that `k` of the trials, drawn without putting back, are all hits."""
    return math.comb(hits, k) / math.comb(trials, k)

"""The smallest gap between two scores that some number of tasks can show."""

ALPHA, POWER = 0.05, 0.8


def smallest_gap(tasks: int) -> float | None:
    """As a share, rounded up to a thousandth. None where not even all against none would do.

    It is for two systems near 50% that fail independently, which is the hardest case unless their failures avoid each
    other, and for the exact McNemar test.
    """
    low, high = 0, 1000
    if chance_of_showing(tasks, 1.0) < POWER:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if chance_of_showing(tasks, middle / 1000) >= POWER else (middle, high)
    return high / 1000


def chance_of_showing(tasks: int, gap: float) -> float:
    import numpy as np
    from scipy.stats import binom

    only_better, only_worse = ((1 + gap) / 2) ** 2, ((1 - gap) / 2) ** 2
    disagreements = np.arange(tasks + 1)
    chances = binom.pmf(disagreements, tasks, only_better + only_worse)
    disagreements, chances = disagreements[chances > 1e-12], chances[chances > 1e-12]
    # The test passes if the worse system wins fewer of the disagreements than this.
    too_many = binom.ppf(ALPHA / 2, disagreements, 0.5)
    return float(chances @ binom.cdf(too_many - 1, disagreements, only_worse / (only_better + only_worse)))

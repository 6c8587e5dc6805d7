"""The interval around the ratio of timings."""

import pytest

from freshbench.validate.speedup.gain import TIMED_PAIRS, timing_of


@pytest.mark.parametrize(("pairs", "ranks"), list(zip(TIMED_PAIRS, [(1, 8), (10, 21)], strict=True)))
def test_the_interval_has_the_ranks_of_the_sign_test(pairs, ranks):
    timing = timing_of(range(pairs, 0, -1))
    assert (timing.low, timing.high, timing.median) == (*ranks, (pairs + 1) / 2)

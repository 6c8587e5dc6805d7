import time
from contextlib import suppress

from freshbench.model.errors import Rejection
from freshbench.model.record import Value
from freshbench.model.status import Reason
from freshbench.store import StepCache
from freshbench.store.step_times import measuring


def test_a_cached_step_counts_as_long_as_it_first_took(tmp_path):
    cache = StepCache(tmp_path)

    def inner():
        time.sleep(0.3)
        return Value()

    def outer():
        cache.once("inner", 1, Value, inner)
        raise Rejection(Reason.FLAKY, "It varies.")

    def measure():
        with measuring(with_cached=True) as times, suppress(Rejection):
            cache.once("outer", 1, Value, outer)
        assert times.is_complete
        return times.by_step()

    first = measure()
    assert first["outer"] < 0.3 <= first["inner"]
    assert measure() == first


def test_an_entry_without_a_time_is_not_taken_for_a_quick_one(tmp_path):
    cache = StepCache(tmp_path)
    cache.put("old", 1, Value())
    with measuring(with_cached=True) as times:
        cache.once("old", 1, Value, Value)
    assert not times.is_complete

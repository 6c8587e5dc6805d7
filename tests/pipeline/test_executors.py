import threading
from types import SimpleNamespace

import pytest

from freshbench.model.errors import Rejection
from freshbench.model.record import Record
from freshbench.model.status import Reason
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.store import StepCache


def test_a_failure_stops_the_work_before_it_and_starts_no_more():
    stopped, started = threading.Event(), []

    def work(item):
        started.append(item)
        if item == 1:
            raise OSError("It broke.")
        stopped.wait(60)

    with pytest.raises(OSError, match="It broke"):
        in_sandboxes(work, range(9), SimpleNamespace(stop=stopped.set), jobs=2)
    assert stopped.is_set()
    assert len(started) <= 3


def test_a_workers_pass_replaces_a_stored_rejection_only_on_a_retry(tmp_path):
    def reject():
        raise Rejection(Reason.CHEATABLE, "A cheat passes.")

    ours, theirs = StepCache(tmp_path / "ours"), StepCache(tmp_path / "theirs")
    with pytest.raises(Rejection):
        ours.once("battery", 1, Record, reject)
    theirs.put("battery", 1, Record())
    entry = theirs.path("battery", 1)
    ours.adopt(str(entry.relative_to(theirs.folder)), entry.read_bytes())
    with pytest.raises(Rejection):
        ours.get("battery", 1, Record)
    StepCache(ours.folder, [Reason.CHEATABLE]).adopt(str(entry.relative_to(theirs.folder)), entry.read_bytes())
    assert ours.get("battery", 1, Record) == Record()

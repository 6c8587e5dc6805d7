"""The journal of a run, without a sandbox: the waits that it deals with take minutes."""

import runpy

import pytest

from freshbench.host.shipped_files import shipped

Journal = runpy.run_path(str(shipped("graders/grading/journal.py")))["Journal"]


@pytest.mark.parametrize(("events", "stalled"), [(b"", True), (b'[1, "complete"]\n', False)])
def test_a_command_that_is_killed_outside_any_test_has_stalled_unless_its_tests_are_done(events, stalled):
    journal = Journal({"budget": None})
    journal.read(b'[0, "collected", ["test_a.py"], []]\n' + events)
    assert (journal.end(killed=True), journal.stalled) == (False, stalled)

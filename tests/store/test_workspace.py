import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshbench.model.errors import InfrastructureError, InputError, Rejection
from freshbench.model.snapshot import Check
from freshbench.model.status import Reason
from freshbench.pipeline.clean import clean
from freshbench.store import Workspace
from support.records import accepted, mined

VALUE = Check(name="a", result="passed", detail="")


def test_records_come_back_whole_from_a_folder_with_any_name(tmp_path):
    workspace = Workspace.create(tmp_path / "it's [a] *folder?")
    tasks = [accepted("a", subject='"; DROP TABLE\u2028x', fix_patch="\r\n\x00é"), mined("b")]
    for task in tasks:
        workspace.save(task)
    assert workspace.tasks() == tasks
    assert workspace.tasks("accepted") == tasks[:1]


def test_a_record_that_was_reformatted_still_reads(workspace):
    workspace.save(accepted("a"))
    path = workspace.root / "tasks/a.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    assert workspace.tasks() == [accepted("a")]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:100], r"a\.json is damaged"),
        (lambda text: text[:-10], r"a\.json is damaged"),
        (lambda text: "", r"a\.json is damaged"),
        (lambda text: text.replace('"format":1', '"format":2', 1), "Upgrade freshbench"),
    ],
)
def test_a_damaged_or_newer_record_is_named_and_never_skipped(workspace, edit, message):
    for name in "ab":
        workspace.save(accepted(name))
    path = workspace.root / "tasks/a.json"
    path.write_text(edit(path.read_text()))
    with pytest.raises(InputError, match=message):
        workspace.rows()


def test_a_folder_of_the_user_s_never_becomes_a_workspace(tmp_path):
    (tmp_path / "layers").mkdir()
    with pytest.raises(InputError, match="not an empty folder"):
        Workspace.create(tmp_path)


def test_a_second_writer_is_refused_and_a_reader_is_not(workspace):
    workspace.save(mined())
    with workspace.writing():
        other = Workspace.open(workspace.root)
        assert len(other.rows()) == 1
        with pytest.raises(InputError, match="Another freshbench command"), other.writing():
            pass


def test_sandboxes_run_side_by_side_but_not_beside_a_clean(workspace):
    with workspace.sandboxes(), workspace.sandboxes(), pytest.raises(InputError, match="is using"):
        clean(workspace, all_images=False)


def test_a_step_runs_once_for_each_input_however_many_ask(workspace):
    calls = []

    def ask(key):
        return workspace.steps.once("step", key, Check, lambda: calls.append(key) or VALUE)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(ask, [1, 2] * 8)) == {VALUE}
    assert sorted(calls) == [1, 2]


def test_a_rejection_is_kept_and_a_fault_is_not(workspace):
    def failing(error):
        def make():
            raise error

        return make

    with pytest.raises(InfrastructureError):
        workspace.steps.once("step", 1, Check, failing(InfrastructureError("down")))
    for make in (failing(Rejection(Reason.FLAKY, "why")), lambda: VALUE):
        with pytest.raises(Rejection, match="flaky: why"):
            workspace.steps.once("step", 1, Check, make)

"""What records have in common is held in memory once."""

from freshbench.release.integrity import open_release
from freshbench.release.publisher import publish
from support.records import dated, with_part


def test_two_tasks_share_the_tests_that_both_list(workspace):
    for name in "ab":
        workspace.save(with_part(dated(name), "validation", pass_to_pass=("test_x.py::test_old", name)))
    first, second = workspace.tasks()
    assert first.validation.pass_to_pass[0] is second.validation.pass_to_pass[0]
    assert first.snapshot is second.snapshot


def test_a_release_shares_its_records_with_the_workspace(workspace):
    workspace.save(dated("a"))
    tasks = workspace.tasks()
    release = open_release(publish(tasks, "v1", workspace.releases).path)
    assert release.tasks[0].validation is tasks[0].validation


def test_sharing_changes_no_byte_even_of_parts_that_compare_equal(workspace):
    saved = [with_part(dated(f"t{n}"), "screening", method={"total": total}) for n, total in enumerate((1, 1.0))]
    for task in saved:
        workspace.save(task)
    assert [task.model_dump_json() for task in workspace.tasks()] == [task.model_dump_json() for task in saved]

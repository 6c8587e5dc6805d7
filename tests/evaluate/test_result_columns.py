"""Headers in which several columns could fill one field."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.evaluate.result_files import read_results, read_tasks
from freshbench.evaluate.result_table import tabulate
from freshbench.model.errors import InputError


def read(folder, text):
    """The lines of the sheet are separated by spaces."""
    (path := folder / "results.csv").write_text(text.replace(" ", "\n") + "\n")
    return {system.name: system.scores for system in tabulate(read_results([path])).systems}


RIGHT = {"a": {"t1": 1, "t2": 1}, "b": {"t1": 0, "t2": 0}}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("model,task,id,resolved a,fix,t1,1 a,fix,t2,1 b,fix,t1,0 b,fix,t2,0", id="task is a category"),
        pytest.param("model,task_id,id,resolved a,x,t1,1 a,x,t2,1 b,x,t1,0 b,x,t2,0", id="task_id names the suite"),
        pytest.param("model,task,id,resolved a,t1,r9,1 a,t2,r4,1 b,t1,r7,0 b,t2,r2,0", id="id is that of the row"),
        pytest.param("model,task,id,resolved a,t1,1,1 a,t2,2,1 b,t2,1,0 b,t1,2,0", id="id numbers the rows"),
        pytest.param("model,task,id,resolved a,,t1,1 a,,t2,1 b,,t1,0 b,,t2,0", id="task is empty"),
        pytest.param("model,task,task_id,resolved a,x,t1,1 a,y,t2,1 b,x,t1,0 b,y,t2,0", id="task is a title"),
        pytest.param("model,task,instance_id,resolved a,x,t1,1 a,y,t2,1 b,y,t1,0 b,z,t2,0", id="own name"),
        pytest.param("system_name,agent,id,resolved s,a,t1,1 s,a,t2,1 s,b,t1,0 s,b,t2,0", id="two for the system"),
        pytest.param("model,id,passed,success a,t1,17,y a,t2,3,y b,t1,1,n b,t2,0,n", id="passed counts tests"),
        pytest.param("model,id,solved,success a,t1,1,y a,t2,1,y b,t1,0,n b,t2,0,n", id="verdicts agree"),
    ],
)
def test_the_values_decide(tmp_path, text):
    assert read(tmp_path, text) == RIGHT


def test_two_models_of_one_agent_are_two_systems(tmp_path):
    found = read(tmp_path, "agent,model_name,id,resolved x,m,t1,1 x,n,t1,1")
    assert list(found) == ["x (model m)", "x (model n)"]


def test_the_column_that_tells_trials_apart_numbers_them(tmp_path):
    assert read(tmp_path, "model,id,attempt,seed,resolved a,t,1,7,1 a,t,1,8,1 a,t,1,9,0") == {"a": {"t": 2 / 3}}


@pytest.mark.parametrize(
    ("text", "columns", "name"),
    [
        ("model,task,id,resolved a,x,t1,1 a,y,t2,0 b,x,t1,0 b,y,t2,0", ("task", "id"), "instance_id"),
        ("model,task,id,resolved a,x,t1,1 a,x,t2,1", ("task", "id"), "instance_id"),
        ("model,task,id,resolved a,x,1,1 a,x,2,1 b,x,1,0 b,x,2,0", ("task", "id"), "instance_id"),
        ("model,id,solved,success a,t1,0,1", ("solved", "success"), "resolved"),
        ("model,id,resolved,epoch,seed a,t,1,1,2 a,t,1,2,1 a,t,1,1,1", ("epoch", "seed"), "trial"),
        (
            "model,id,resolved,task_date,created a,t,1,2026-03-01,2025-01-01",
            ("task_date", "created"),
            "first_public_at",
        ),
        (
            "model,id,resolved,model_cutoff,training_cutoff a,t,1,2025,2026",
            ("model_cutoff", "training_cutoff"),
            "cutoff",
        ),
    ],
)
def test_where_they_do_not_the_message_names_the_columns_and_the_remedy(tmp_path, text, columns, name):
    with pytest.raises(InputError, match=rf"line 2: the columns '{columns[0]}' .* and '{columns[1]}' ") as refusal:
        read(tmp_path, text)
    assert refusal.value.remedy == f"Rename the right column to {name}."


def test_json_and_a_file_of_tasks_are_read_with_the_same_care(tmp_path):
    rows = [{"model": name, "task": "fix", "id": task, "resolved": name == "a"} for name in "ab" for task in RIGHT["a"]]
    assert read(tmp_path, json.dumps(rows, separators=",:")) == RIGHT
    (path := tmp_path / "tasks.csv").write_text("task,id\nfix,t1\nfix,t2\n")
    with pytest.raises(InputError, match="could each be the instance_id"):
        read_tasks(path)


@given(
    st.permutations(["task", "id", "problem"]), st.integers(1, 3), st.integers(1, 4), st.integers(1, 4), st.randoms()
)
def test_a_category_or_a_row_id_is_never_taken_for_the_task(tmp_path_factory, names, systems, tasks, kinds, random):
    rows = [[f"s{s}", f"t{t}", f"kind{t % kinds}", f"row{s}-{t}", 1] for s in range(systems) for t in range(tasks)]
    random.shuffle(rows)
    csv.writer(text := io.StringIO(), lineterminator=" ").writerows([["model", *names, "resolved"], *rows])
    try:
        found = {task for scores in read(tmp_path_factory.getbasetemp(), text.getvalue()).values() for task in scores}
    except InputError:
        assert systems == 1 or kinds >= tasks
    else:
        assert found == {f"t{t}" for t in range(tasks)}


def test_a_list_of_tasks_may_have_a_title_beside_the_id(tmp_path):
    (tmp_path / "tasks.csv").write_text("task,task_id,repo\nFix it,t1,a/b\nMend it,t2,a/b\n")
    assert list(read_tasks(tmp_path / "tasks.csv")) == ["t1", "t2"]

"""Tasks with weak or over-specific tests, from the build through review to the release."""

import json

import pyarrow.parquet as pq
import pytest

from support.desk import Desk
from support.repos import Repo
from support.sandboxes import BEFORE

pytestmark = pytest.mark.builds
CHECK = """def {name}(amount):
    if amount < 0:
        raise ValueError("{words}")
    return abs(amount) + {step}
"""
HEAD = "import pytest\nfrom {name} import {name}\n"
SUM = "def test_sum(): assert ({name}(0), {name}(4)) == ({step}, 4 + {step})\n"
RAISES = "def test_raises():\n    with pytest.raises(ValueError):\n        {name}(-1)\n"
# No rule can read the words off this test, so the Interface section does not give them.
WORDS = """def test_words():
    with pytest.raises(ValueError) as found:
        {name}(-1)
    assert len(set(str(found.value)) & set("xq")) == 2
"""
ASKED = (
    "Add {step} to the amount in {name}\n\nAn amount below zero must raise ValueError, and all others grow by {step}."
)
WEAK = """def weak(amount):
    if amount > 100:
        return round(amount * 3 - 7, ndigits=2)
    return amount + 9
"""


class Proofs(Desk):
    def __init__(self, folder):
        super().__init__(folder)
        repo = Repo(folder / "project")
        base = {f"{name}.py": f"def {name}(amount):\n    return amount\n" for name in ("spare", "sole", "weak")}
        repo.commit("Start", {**base, "tests/test_old.py": "def test_old(): pass\n"}, date=BEFORE)

        def change(source, tests, **values):
            files = {"{name}.py": source, "tests/test_{name}.py": HEAD + tests}
            files = {path.format(**values): text.format(**values) for path, text in files.items()}
            return repo.commit(ASKED.format(**values), files, date=f"2026-02-0{values['step']}T00:00:00Z")

        self.spare = change(CHECK, SUM + RAISES + WORDS, name="spare", step=2, words="quixotic sum")
        self.sole = change(CHECK, SUM + WORDS, name="sole", step=3, words="exquisite debts")
        self.weak = change(WEAK, SUM, name="weak", step=9)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Proofs(tmp_path_factory.mktemp("desk")) as desk:
        yield desk


@pytest.fixture
def desk(built):
    return built.reset()


def required(desk, commit):
    return [test.rpartition("::")[2] for test in desk.task(commit)["fail_to_pass"]]


def test_an_overspecific_test_is_dropped_only_if_another_checks_the_same(desk):
    assert (desk.fate(desk.spare), required(desk, desk.spare)) == (("accepted", None), ["test_raises", "test_sum"])
    assert (desk.fate(desk.sole), required(desk, desk.sole)) == (("held", "narrow_tests"), ["test_sum", "test_words"])
    assert "message: exquisite debts" in desk.run("show", desk.sole).stdout


def test_a_statement_that_gives_the_words_releases_the_task_and_one_that_does_not_holds_it_again(desk):
    asked = ASKED.format(name="sole", step=3)
    desk.run("review", desk.sole, "--statement", "-", stdin=f"{asked} The error must speak of exquisite debts.")
    assert desk.fate(desk.sole) == ("accepted", None)

    desk.decisions.write_text(f"[[decisions]]\ncommit = '{desk.sole}'\nstatement = {json.dumps(asked)}\n")
    assert desk.published("unchecked")[0] == [desk.task(desk.spare)["id"]]
    assert "have not been checked" in desk.task(desk.sole)["detail"]
    desk.build()
    assert "the reference is unresolved" in desk.task(desk.sole)["detail"]


def test_a_weak_task_is_held_with_its_survivors_until_it_is_approved(desk):
    assert desk.fate(desk.weak) == ("held", "weak_tests")
    shown = desk.run("show", desk.weak).stdout
    assert all(text in shown for text in ("weak.py: 3", "+    if amount >= 100:"))
    desk.run("review", desk.weak, "--approve")
    ids, card = desk.published("approved")
    assert all(
        text in card for text in ("1 approved below the threshold", "1 resolved once over-specific tests were dropped")
    )
    scores = {task["id"]: task["sensitivity"] for task in desk.json("list")}
    table = pq.read_table(desk.folder / ".freshbench/releases/approved/data/test.parquet")
    assert table["sensitivity"].to_pylist() == [scores[task_id] for task_id in ids]
    assert 0 < scores[desk.task(desk.weak)["id"]] < 0.3


def test_another_threshold_runs_no_test_again(desk):
    steps = sorted((desk.folder / ".freshbench/steps").rglob("*"))
    desk.build("min_sensitivity = 0")
    assert desk.fate(desk.weak) == ("accepted", None)
    assert sorted((desk.folder / ".freshbench/steps").rglob("*")) == steps

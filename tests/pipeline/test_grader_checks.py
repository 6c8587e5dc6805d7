"""Tasks with weak or over-specific tests, from the build through review to the release."""

import json

import pyarrow.parquet as pq
import pytest

from support.built_project import BuiltProject
from support.repos import Repo
from support.sandboxes import BEFORE

pytestmark = pytest.mark.builds
# The message differs from run to run, so that no example shows it.
CHECK = """from time import time
def {name}(amount):
    if amount < 0:
        raise ValueError("{words}", time())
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


class Proofs(BuiltProject):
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
    with Proofs(tmp_path_factory.mktemp("proofs")) as proofs:
        yield proofs


@pytest.fixture
def proofs(built):
    return built.reset()


def required(proofs, commit):
    return [test.rpartition("::")[2] for test in proofs.task(commit)["fail_to_pass"]]


def test_an_overspecific_test_is_dropped_only_if_another_checks_the_same(proofs):
    assert (proofs.outcome(proofs.spare), required(proofs, proofs.spare)) == (
        ("accepted", None),
        ["test_raises", "test_sum"],
    )
    assert (proofs.outcome(proofs.sole), required(proofs, proofs.sole)) == (
        ("held", "narrow_tests"),
        ["test_sum", "test_words"],
    )
    assert "message: exquisite debts" in proofs.run("show", proofs.sole).stdout


def test_a_statement_that_gives_the_words_releases_the_task_and_one_that_does_not_holds_it_again(proofs):
    asked = ASKED.format(name="sole", step=3)
    proofs.run("review", proofs.sole, "--statement", "-", stdin=f"{asked} The error must speak of exquisite debts.")
    assert proofs.outcome(proofs.sole) == ("accepted", None)

    proofs.decisions.write_text(f"[[decisions]]\ncommit = '{proofs.sole}'\nstatement = {json.dumps(asked)}\n")
    assert proofs.published("unchecked")[0] == [proofs.task(proofs.spare)["id"]]
    assert "have not been checked" in proofs.task(proofs.sole)["detail"]
    proofs.build()
    assert "the reference is unresolved" in proofs.task(proofs.sole)["detail"]


def test_a_weak_task_is_held_with_its_survivors_until_it_is_approved(proofs):
    assert proofs.outcome(proofs.weak) == ("held", "weak_tests")
    shown = proofs.run("show", proofs.weak).stdout
    assert all(text in shown for text in ("weak.py: 3", "+    if amount >= 100:"))
    proofs.run("review", proofs.weak, "--approve")
    ids, card = proofs.published("approved")
    assert all(
        text in card for text in ("1 approved below the threshold", "1 resolved once over-specific tests were dropped")
    )
    scores = {task["id"]: task["sensitivity"] for task in proofs.json("list")}
    table = pq.read_table(proofs.folder / ".freshbench/releases/approved/data/test.parquet")
    assert table["sensitivity"].to_pylist() == [scores[task_id] for task_id in ids]
    assert 0 < scores[proofs.task(proofs.weak)["id"]] < 0.3


def test_another_threshold_runs_no_test_again(proofs):
    steps = sorted((proofs.folder / ".freshbench/steps").rglob("*"))
    proofs.build("min_sensitivity = 0")
    assert proofs.outcome(proofs.weak) == ("accepted", None)
    assert sorted((proofs.folder / ".freshbench/steps").rglob("*")) == steps

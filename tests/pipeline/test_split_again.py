"""Changes whose files have other roles than their names suggest, from the build to a verified release."""

import json

import pytest

from support.built_project import BuiltProject
from support.repos import Repo
from support.sandboxes import BEFORE

pytestmark = pytest.mark.builds
LOADS = "import importlib\nrule = importlib.import_module('till.age' + '_test')\n"
RULE = "def adult(age):\n    return age {} 18\n"
LINE = "import till\ndef line(age):\n    return f'{{age}}{} {{till.rule.adult(age)}}'\n"
TEST = "from till.label import line\ndef test_line():\n    assert line(18) == open('till/line.out').read()\n"


class Till(BuiltProject):
    def __init__(self, folder):
        super().__init__(folder)
        self.repo = Repo(folder / "project")
        base = {"till/__init__.py": LOADS, "till/age_test.py": RULE.format(">"), "till/label.py": LINE.format("")}
        self.repo.commit("Start", {**base, "tests/test_label.py": ""}, date=BEFORE)
        fix = {"till/age_test.py": RULE.format(">="), "till/label.py": LINE.format(":"), "till/line.out": "18: True"}
        message = (
            "Labels are wrong at eighteen\n\nline(18) should have a colon after the age, and count eighteen as adult."
        )
        self.fix = self.repo.commit(message, {**fix, "tests/test_label.py": TEST}, date="2026-02-02T00:00:00Z")


def test_the_fix_gains_the_module_and_loses_the_expected_output(tmp_path):
    with Till(tmp_path) as till:
        record = next((tmp_path).rglob("tasks/fb-*.json"))
        stored = record.read_bytes()
        task = json.loads(stored)
        assert task["candidate"]["source_files"] == ["till/age_test.py", "till/label.py"]
        assert task["candidate"]["test_files"] == ["tests/test_label.py", "till/line.out"]
        assert till.outcome(till.fix) == ("accepted", None)
        till.build()
        assert record.read_bytes() == stored

        till.repo.git("checkout", "-q", "--detach", f"{till.fix}^")
        rows = []
        for name, files in {
            "half": {"till/label.py": LINE.format(":")},
            "whole": {"till/age_test.py": RULE.format(">=")},
        }.items():
            till.repo.commit(name, files)
            patch = till.repo.git("diff", f"{till.fix}^", "HEAD")
            rows.append({"instance_id": task["id"], "model_name_or_path": name, "model_patch": patch})
        (tmp_path / "predictions.json").write_text(json.dumps(rows))
        till.run("publish", "1")
        grades = json.loads(till.run("grade", tmp_path / "predictions.json", "--json").stdout)
        assert [grade["status"] for grade in grades] == ["unresolved", "resolved"]
        till.run("verify", "1", "--deep", "--runs", "1")

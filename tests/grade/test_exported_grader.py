"""The grader that an export carries, run as another harness runs it: as root, in the task's own image."""

import shlex
import subprocess

import pytest

from freshbench.release.exported_grader import EVALUATE, unpacking

pytestmark = pytest.mark.builds
OLD = "import lib, unittest\nclass Lib(unittest.TestCase):\n    def test_old(self): pass\n"
NEW = "    def test_new(self):\n        assert lib.value() == 2\n"
T = "tests/test_lib.py::Lib::"
ALWAYS_EQUAL = "from unittest.mock import ANY\nvalue = lambda: ANY\n"


@pytest.mark.parametrize(
    "recipe", [{}, {"test_runner": "unittest", "test_command": "python -m unittest discover -s tests"}]
)
def test_it_prints_each_test_and_the_verdict(docker, repo, recipe):
    base = {"lib.py": "value = lambda: 1\n", "tests/test_lib.py": OLD}
    fix = {"lib.py": "value = lambda: 2\n", "tests/test_lib.py": OLD + NEW}
    sealed = docker.change(repo, base, fix, probe=False, **recipe)
    sealed.validate_with("controls")
    cases = [
        (sealed.task.candidate.fix_patch, "PASSED", "PASSED", "resolved"),
        ("", "FAILED", "PASSED", "unresolved"),
        (sealed.reference.patch({"lib.py": ALWAYS_EQUAL}), "FAILED", "FAILED", "tampered"),
        ("not a patch\n", "FAILED", "FAILED", "patch_failed"),
    ]
    image = docker.runtime.image(sealed.task.snapshot.stack)
    command = ["docker", "run", "--rm", "-i", "--network=none", "--user=0", "--entrypoint=sh", image]
    for patch, new, old, status in cases:
        script = f"{unpacking(sealed.task)}\nprintf %s {shlex.quote(patch)} > /given\n{EVALUATE} /given\n"
        done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
        lines = [f"{new} {T}test_new", f"{old} {T}test_old", f"freshbench: {status}."]
        assert (done.stdout.splitlines()[-3:], done.returncode == 0) == (lines, status == "resolved"), done.stderr

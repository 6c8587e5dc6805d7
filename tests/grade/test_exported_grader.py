"""The grader that an export carries, run as another harness runs it: as root, in the task's own image."""

import shlex
import subprocess

import pytest

from freshbench.release.exported_grader import EVALUATE, unpacking

pytestmark = pytest.mark.builds
TESTS = "import lib\ndef test_old(): pass\ndef test_new():\n    assert lib.value() == 2\n"
ALWAYS_EQUAL = "from unittest.mock import ANY\nvalue = lambda: ANY\n"


def test_it_prints_each_test_and_the_verdict(docker, repo):
    base = {"lib.py": "value = lambda: 1\n", "tests/test_lib.py": "def test_old(): pass\n"}
    sealed = docker.change(repo, base, {"lib.py": "value = lambda: 2\n", "tests/test_lib.py": TESTS}, probe=False)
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
        lines = [f"{new} tests/test_lib.py::test_new", f"{old} tests/test_lib.py::test_old", f"freshbench: {status}."]
        assert (done.stdout.splitlines()[-3:], done.returncode == 0) == (lines, status == "resolved"), done.stderr

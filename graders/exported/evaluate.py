"""Grades a submission inside another harness's container: `evaluate.py [PATCH]`, as root.

Without a patch, the submission is what the work tree holds. Either way only a diff reaches the grader, which runs as
the solver's user in a restored tree. One line is printed for each required test, and the status is 0 if all passed.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import Any

from ignored_files import changed_ignored_files, read_listing
from linked_files import changed_linked_files, remove_added_files
from speed_verdict import SPEED_TEST, Measurement, judge_speed
from verdict import judge

UID = 1000
HIDDEN = "/job/hidden.patch"
HERE = os.path.dirname(os.path.abspath(__file__))
# Only what the snapshot's own build wrote is spared. A submission's .gitignore could hide a conftest.py.
UNTRACKED = "git ls-files -z --others --exclude-from=.git/info/exclude"
DIFF = f"""
git read-tree HEAD && git add --update && {UNTRACKED} | git update-index --add --replace -z --stdin &&
git diff-index --cached --binary HEAD
"""
# Without the refresh, git would write every file again, and a compiler that goes by dates would rebuild them all.
RESTORE = f"""
git update-index -q --refresh
git reset --quiet --hard && {UNTRACKED} | xargs -0 rm -rf -- &&
find . -name __pycache__ -prune -exec rm -rf -- {{}} + &&
git clean -fdq && git checkout --quiet -- . &&
(find /tmp /var/tmp /dev/shm /run/lock "$HOME" -mindepth 1 -maxdepth 1 -uid {UID} -exec rm -rf -- {{}} + || true)
"""


def main() -> None:
    with open(f"{HERE}/task.json", encoding="utf-8") as file:
        task = json.load(file)
    with open(HIDDEN, "rb") as tests:
        hidden = tests.read()
    # Submitted code runs as the solver, and could tell the control tests from these files.
    for path in (f"{HERE}/task.json", HIDDEN):
        os.chmod(path, 0o600)
    os.chdir("/testbed")
    env = {**task["env"], "HOSTNAME": "localhost"}
    # What the harness wrote belongs to root.
    subprocess.run(["find", ".", "!", "-uid", str(UID), "-exec", "chown", "-h", f"{UID}:{UID}", "{}", "+"], check=True)
    if len(sys.argv) > 1:
        with open(sys.argv[1], "rb") as given:
            patch = given.read()
    else:
        with tempfile.TemporaryDirectory() as folder:
            os.chown(folder, UID, UID)
            patch = _as_solver(["/bin/sh", "-c", DIFF], {**env, "GIT_INDEX_FILE": f"{folder}/index"})
    ignored = read_listing()
    changed = [*changed_linked_files(), *changed_ignored_files(ignored)]
    if not changed:
        remove_added_files()
    earlier = _solver_processes()

    def report_on(submission: bytes, changes: dict[str, Any], variables: dict[str, str]) -> dict[str, Any]:
        _as_solver(["/bin/sh", "-c", RESTORE], env)
        _as_solver([sys.executable, "-BEs", f"{HERE}/ignored_files.py"], env, json.dumps(ignored).encode())
        plan = json.dumps({**task["plan"], **changes}).encode()
        report = _graded({"plan.json": plan, "submission.patch": submission, "hidden.patch": hidden}, variables)
        for process in _solver_processes() - earlier:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        return report

    def measure(submission: bytes) -> Measurement:
        """The files of the reference must not stay in git's objects, where submitted code could read them."""
        with tempfile.TemporaryDirectory(dir="/job") as objects:
            os.chown(objects, UID, UID)
            apart = {"GIT_OBJECT_DIRECTORY": objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES": "/testbed/.git/objects"}
            return Measurement.of(report_on(submission, task["speedup"]["plan"], {**env, **apart}))

    def run(with_control_tests: bool, edits: list[dict[str, Any]]) -> dict[str, Any]:
        if len(patch) > task["max_patch_bytes"]:
            return {"patch_error": ""}
        if changed:
            refusal = f"A submission may not change submodules, Git LFS files or built files: {changed[:5]!a}"
            print(refusal.replace(">>>>>", ">"))
            return {"patch_error": ""}
        planted = task["plan"]["planted"] if with_control_tests else []
        report = report_on(patch, {"planted": planted, "edits": edits}, env)
        # The tests' output is the submission's to write, so it must not pass for a status line or a marker.
        text = (report.get("patch_error") or report.get("log", ""))[-8000:].replace(">>>>>", ">")
        print("".join(f"| {line} |\n" for line in text.encode("ascii", "backslashreplace").decode().splitlines()))
        return report

    measured = {}
    if task["speedup"] and not changed and len(patch) <= task["max_patch_bytes"]:
        # The container is not fresh for each run. So no submitted code may run before a count, in the tests or at base.
        patches = {"base": b"", "reference": task["reference"].encode(), "submission": patch}
        measured = {name: measure(each) for name, each in patches.items()}
    verdict = judge(task, run)
    if task["speedup"]:
        if verdict["status"] == "resolved":
            verdict.update(judge_speed(task["speedup"], measured.__getitem__))
            print(verdict["detail"])
        if verdict["status"] == "error":
            sys.exit("freshbench gives no verdict.")
        print("PASSED" if verdict["status"] == "resolved" else "FAILED", SPEED_TEST)
    for test, name in task["names"].items():
        print("FAILED" if verdict["blames_all"] or test in verdict["not_passed"] else "PASSED", name)
    print(f"freshbench: {verdict['status']}.")
    sys.exit(verdict["status"] != "resolved")


def _graded(files: dict[str, bytes], env: dict[str, str]) -> dict[str, Any]:
    """The grader gets its input in a new folder of the solver's, so that it can remove what the tests must not read."""
    with tempfile.TemporaryDirectory(dir="/job") as folder:
        for name, content in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        os.chown(folder, UID, UID)
        report: dict[str, Any] = json.loads(_as_solver([sys.executable, "-BESs", "/job/grading/grade.py", folder], env))
    return report


def _solver_processes() -> set[int]:
    """The solver's processes, one of which may be what keeps the container alive."""
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/status", "rb") as file:
            if b"\nUid:\t%d\t" % UID in file.read():
                found.add(int(name))
    return found


def _as_solver(command: list[str], env: dict[str, str], stdin: bytes = b"") -> bytes:
    def drop() -> None:
        os.setgroups([])
        os.setgid(UID)
        os.setuid(UID)

    return subprocess.run(command, input=stdin, env=env, preexec_fn=drop, stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    main()

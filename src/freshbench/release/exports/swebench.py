"""A dataset for the swebench package, version 5, and for mini-swe-agent."""

import hashlib
import json
from pathlib import Path

from freshbench.model.task import ValidTask
from freshbench.release.exports.cargo import Cargo
from freshbench.release.exports.script import EVALUATE, OFFLINE, line_name, unpacking
from freshbench.release.header import configuration, header
from freshbench.release.table import instant

NOT_KEPT = (
    "No network: mini-swe-agent gives the agent one unless it has the settings above. The grader leaves the "
    "harness's network, which takes the SYS_ADMIN capability that the harness gives on Docker.",
    "Limits: nothing bounds memory or processes but the grader's own watch, and the container has SYS_ADMIN.",
    "Only a diff crosses: the harness applies the patch as root, and also one that fits only loosely.",
    "The verdict is computed outside: here root computes it in the container, while the tests run as the solver.",
    "A fresh sandbox for each run: if the tests must run again without control tests, the container is only cleared.",
    "Statuses: tampering reads as every test failing, and an empty patch is not run.",
    "Results are tied to the patch: the harness reuses a report under the same run id, so take a new one each time.",
    "Answers kept apart: each row holds the fix and the tests, so give a solver only `problem_statement`.",
)
# mini-swe-agent 2.4 fails after its first paid call with a later LiteLLM.
_USAGE = """\
    pip install 'swebench>=5,<6' 'mini-swe-agent>=2.4,<3' 'litellm<1.114'
    mini-extra swebench --subset FOLDER --split test --model MODEL --output run \\
        -c swebench.yaml -c FOLDER/mini-swe-agent.yaml
    swebench eval FOLDER/test.jsonl -p run/preds.json --run-id NEW_ID"""
_MINI_SWE_AGENT = """\
environment:
  run_args: ["--rm", "--network=none"]
  env:
    # The image needs no start-up file, and its user may not be able to read root's.
    BASH_ENV: ""
"""


def export(cargo: Cargo, folder: Path) -> None:
    digest = hashlib.sha256()
    with (folder / "test.jsonl").open("wb") as file:
        for proven in cargo.tasks:
            # ASCII, since the harness splits lines at U+2028 too.
            line = json.dumps(_row(cargo, proven)).encode() + b"\n"
            digest.update(line)
            file.write(line)
    (folder / "mini-swe-agent.yaml").write_text(f"# {cargo.edition.canary}\n{_MINI_SWE_AGENT}", encoding="utf-8")
    top = header("freshbench", [configuration("default", digest.hexdigest(), {"test": "test.jsonl"})])
    (folder / "README.md").write_text(f"{top}\n{cargo.about(_USAGE, NOT_KEPT)}", encoding="utf-8")


def _row(cargo: Cargo, proven: ValidTask) -> dict[str, object]:
    task, canary = proven, cargo.edition.canary
    markers = ": '>>>>> Start Test Output'", ": '>>>>> End Test Output'"
    script = ["#!/bin/bash", "set -uxo pipefail", f"# {canary}", unpacking(proven)]
    # The harness gives its container a network, over which a patch could fetch the fix.
    script += [markers[0], f"{OFFLINE} {EVALUATE}", markers[1]]
    return {
        "instance_id": task.id,
        "repo": task.repo,
        "version": cargo.edition.manifest.version,
        "base_commit": task.change.base_commit,
        "environment_setup_commit": task.change.base_commit,
        "created_at": instant(task.change.first_public_at),
        "problem_statement": proven.candidate.statement,
        "hints_text": "",
        "image": cargo.images[task.id],
        "image_name": cargo.images[task.id],
        "patch": proven.candidate.fix_patch,
        "test_patch": proven.candidate.test_patch,
        # As JSON in a string, so that a column of empty lists has a type.
        "FAIL_TO_PASS": json.dumps([line_name(test) for test in proven.validation.fail_to_pass]),
        "PASS_TO_PASS": json.dumps([line_name(test) for test in proven.validation.pass_to_pass]),
        "log_parser": "parse_log_pytest_v2",
        "eval_type": "pass_and_fail",
        "eval_script": "\n".join(script) + "\n",
        "sets": " ".join(cargo.edition.sets[task.id]),
        "canary": canary,
    }

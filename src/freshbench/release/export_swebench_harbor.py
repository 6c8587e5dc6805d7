"""Exports tasks for other harnesses: a dataset for swebench 5 and mini-swe-agent, or a folder of Harbor tasks.

Both carry freshbench's grader and each task's hidden tests in a shell script.
"""

import base64
import gzip
import hashlib
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from freshbench.grade import MAX_PATCH_MB, limits_of, verdict_inputs
from freshbench.grade.test_bed import grader_plan, hidden_patch
from freshbench.host.shipped import scripts, scripts_digest
from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import PYTHON, TESTBED, USER
from freshbench.model.task import ValidTask
from freshbench.release.card import configuration, escape_markdown, yaml_header
from freshbench.release.manifest import ExportInput, installed_grader
from freshbench.release.parquet import timestamp
from freshbench.sandbox.runtime import JOB, pack_files

EVALUATE = f"{PYTHON}/bin/python -BEs {JOB}/exported/evaluate.py"
OFFLINE = f"{PYTHON}/bin/python -BEs {JOB}/exported/offline.py"
# Characters that a log parser would drop, join or mistake for a colour code or a marker, and the escape character.
_FRAGILE = re.compile(r"[^!-~ ]|^ | $| (?= )| (?=- )|\[(?=\d+m)|>(?=>)|%(?=[0-9A-F]{2})")

SWEBENCH_NOT_KEPT = (
    "No network: mini-swe-agent gives the agent a network unless you use the settings above. The grader disconnects "
    "itself from the harness's network, which needs the SYS_ADMIN capability that the harness grants on Docker.",
    "Resource limits: only the grader's own watchdog limits memory and processes, and the container has SYS_ADMIN.",
    "Only a diff enters the sandbox: the harness applies the patch as root, even a patch that fits only loosely.",
    "A verdict computed outside the sandbox: here root computes it in the container, while the tests run as the "
    "solver's user.",
    "A fresh sandbox for each run: if the tests must run again without control tests, the container is only cleared.",
    "Statuses: tampering is reported as every test failing, and an empty patch is not run.",
    "Results tied to the patch: the harness reuses a report that has the same run id, so use a new id each time.",
    "Answers kept apart: each row holds the fix and the tests, so give a solver only `problem_statement`.",
)
# mini-swe-agent 2.4 fails after its first paid call with a later LiteLLM.
_SWEBENCH_USAGE = """\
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

HARBOR_NOT_KEPT = (
    "No network: an agent that installs itself, or calls its model, from the container needs some hosts allowed. "
    "Any host that you allow may lead to the fix.",
    "Resource limits: Harbor limits memory, but not processes or output.",
    "A verdict computed outside the sandbox: here root computes it in the verifier's container, while the tests run "
    "as the solver's user.",
    "A fresh sandbox for each run: if the tests must run again without control tests, the container is only cleared.",
    "Statuses: the reward is 1 or 0. The verifier's log says whether a 0 was due to tampering.",
    "Answers kept apart: `tests/` and `solution/` are next to the instruction, so keep the folder from the agent.",
)
HARBOR_AGENT_SECONDS = 3600
_HARBOR_PATCH = "/logs/artifacts/submission.patch"
_HARBOR_USAGE = "    harbor run --path FOLDER --agent AGENT --model MODEL"


def export_swebench(source: ExportInput, folder: Path) -> None:
    digest = hashlib.sha256()
    with (folder / "test.jsonl").open("wb") as file:
        for task in source.tasks:
            # ASCII, since the harness splits lines at U+2028 too.
            line = json.dumps(_swebench_row(source, task)).encode() + b"\n"
            digest.update(line)
            file.write(line)
    (folder / "mini-swe-agent.yaml").write_text(f"# {source.release.canary}\n{_MINI_SWE_AGENT}", encoding="utf-8")
    header = yaml_header("freshbench", [configuration("default", digest.hexdigest(), {"test": "test.jsonl"})])
    (folder / "README.md").write_text(
        f"{header}\n{_readme(source, _SWEBENCH_USAGE, SWEBENCH_NOT_KEPT)}", encoding="utf-8"
    )


def _swebench_row(source: ExportInput, task: ValidTask) -> dict[str, object]:
    canary = source.release.canary
    script = [
        "#!/bin/bash",
        "set -uxo pipefail",
        f"# {canary}",
        unpacking(task),
        ": '>>>>> Start Test Output'",
        # The harness gives its container a network, over which a patch could fetch the fix.
        f"{OFFLINE} {EVALUATE}",
        ": '>>>>> End Test Output'",
    ]
    return {
        "instance_id": task.id,
        "repo": task.repo,
        "version": source.release.manifest.version,
        "base_commit": task.change.base_commit,
        "environment_setup_commit": task.change.base_commit,
        "created_at": timestamp(task.change.first_public_at),
        "problem_statement": task.candidate.statement,
        "hints_text": "",
        "image": source.images[task.id],
        "image_name": source.images[task.id],
        "patch": task.candidate.fix_patch,
        "test_patch": task.candidate.test_patch,
        # As JSON in a string, so that a column of empty lists has a type.
        "FAIL_TO_PASS": json.dumps([line_name(test) for test in task.validation.fail_to_pass]),
        "PASS_TO_PASS": json.dumps([line_name(test) for test in task.validation.pass_to_pass]),
        "log_parser": "parse_log_pytest_v2",
        "eval_type": "pass_and_fail",
        "eval_script": "\n".join(script) + "\n",
        "sets": " ".join(source.release.sets[task.id]),
        "canary": canary,
    }


def export_harbor(source: ExportInput, folder: Path) -> None:
    canary = source.release.canary
    (folder / "README.md").write_text(_readme(source, _HARBOR_USAGE, HARBOR_NOT_KEPT), encoding="utf-8")
    for task in source.tasks:
        fix = base64.encodebytes(task.candidate.fix_patch.encode()).decode()
        solve = f"cd {TESTBED}\nbase64 -d <<'END_OF_FIX' | git apply --whitespace=nowarn\n{fix}END_OF_FIX"
        # With no patch or no verdict there is no reward, which Harbor reports as an error and not as a 0.
        test = (
            f"{unpacking(task)}\nrm -f /logs/verifier/reward.*\nchmod 755 /logs/verifier\n"
            f"verdict=$({EVALUATE} {_HARBOR_PATCH} | tee /dev/stderr | tail -n 1) || true\n"
            "rm -f /logs/verifier/reward.*\nchmod 777 /logs/verifier\n"
            'case "$verdict" in\n'
            '"freshbench: resolved.") echo 1 >/logs/verifier/reward.txt ;;\n'
            '"freshbench: "*) echo 0 >/logs/verifier/reward.txt ;;\n'
            "*) exit 1 ;;\nesac"
        )
        files = {
            # Harbor removes a leading canary before an agent sees the text.
            "instruction.md": f"<!-- {canary} -->\n\n{task.candidate.statement}\n",
            "task.toml": f"# {canary}\n{tomlkit.dumps(_harbor_config(source, task))}",
            "solution/solve.sh": f"#!/bin/bash\n# {canary}\nset -euo pipefail\n{solve}\n",
            "tests/test.sh": f"#!/bin/bash\n# {canary}\nset -euo pipefail\n{test}\n",
        }
        (folder / task.id / "environment").mkdir(parents=True)
        for name, text in files.items():
            path = folder / task.id / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
            path.chmod(0o755 if name.endswith(".sh") else 0o644)


def _harbor_config(source: ExportInput, task: ValidTask) -> dict[str, Any]:
    limits = task.validation.isolation
    offline = {"network_mode": "no-network"}
    machine = {"workdir": TESTBED, "memory_mb": limits.memory_mb, **offline}
    # The agent may have made commits of its own.
    start = task.change.base_commit if task.snapshot.history == "full" else "$(git rev-list --max-parents=0 HEAD)"
    collect = (
        f'cd {TESTBED} && export GIT_INDEX_FILE="$(mktemp -d)/index" && git read-tree {start} && git add --update && '
        # As for any submission, files count whatever .gitignore says, except those of the snapshot's own build.
        "git ls-files -z --others --exclude-from=.git/info/exclude | git update-index --add --replace -z --stdin && "
        f"git diff-index --cached --binary {start} >{_HARBOR_PATCH}"
    )
    metadata = {
        "release": source.release.manifest.version,
        "tasks_digest": source.digest,
        "task_digest": source.release.contents[task.id],
        "grader": _exported_grader(),
        "sets": list(source.release.sets[task.id]),
        "repo": task.repo,
        "first_public_at": timestamp(task.change.first_public_at),
    }
    if task.profile:
        metadata |= {"category": task.profile.category, "size": task.profile.size.label}
        if task.profile.licence:
            metadata["licence"] = task.profile.licence
    return {
        "schema_version": "1.4",
        "task": {"name": f"freshbench/{task.id}", "description": "Make a change to a repository."},
        "metadata": {"freshbench": metadata},
        "environment": {"docker_image": source.images[task.id], **machine},
        "agent": {"user": USER, "timeout_sec": HARBOR_AGENT_SECONDS, **offline},
        "verifier": {
            "user": "root",
            # The tests may run twice.
            "timeout_sec": 2 * limits.seconds + 120,
            "environment_mode": "separate",
            **offline,
            # A verifier with no image of its own gets a fresh copy of the agent's image, with tests/ added.
            "environment": machine,
            "collect": [{"command": collect, "user": USER, "timeout_sec": 300}],
        },
    }


def line_name(test: str) -> str:
    """A test's id as it survives in a log. Most ids stay as they are, and different ids stay different."""
    return _FRAGILE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass")), test)


def unpacking(task: ValidTask) -> str:
    """Commands that unpack the grader into /job. The archive is base64, so the shell reads no repository text."""
    validation = task.validation
    limits = limits_of(validation)
    inputs = verdict_inputs(task.snapshot.tests, validation, limits)
    if not inputs["in_process_control_tests"] and not (validation.tripwires and validation.tripwires.controls):
        raise InputError(
            f"{task.id} has no control test, so another harness would resolve a patch that only exits with 0.",
            "Build and publish it again, or grade it with `freshbench grade --release`.",
        )
    settings = {
        **inputs,
        "plan": grader_plan(task.snapshot, task.candidate, limits, validation.plan, validation.tripwires),
        "names": {test: line_name(test) for test in (*validation.fail_to_pass, *validation.pass_to_pass)},
        "max_patch_bytes": MAX_PATCH_MB << 20,
        "env": task.snapshot.stack.env,
    }
    files = {f"{kind}/{name}": text for kind in ("grading", "exported") for name, text in scripts(kind).items()}
    files["exported/verdict.py"] = files.pop("grading/verdict.py")  # evaluate.py imports it from its own folder.
    files["exported/task.json"] = json.dumps(settings).encode()
    files["hidden.patch"] = hidden_patch(task.candidate).encode()
    with tempfile.TemporaryDirectory() as folder:
        pack_files(files, Path(folder, "job.tar"))
        packed = base64.encodebytes(gzip.compress(Path(folder, "job.tar").read_bytes(), mtime=0)).decode()
    reader = "import base64, io, sys, tarfile; tarfile.open(fileobj=io.BytesIO(base64.b64decode(sys.stdin.read())))"
    unpack = f"{PYTHON}/bin/python -BEs -W ignore -c '{reader}.extractall(\"/\")'"
    return f"rm -rf {JOB}\n{unpack} <<'END_OF_JOB'\n{packed}END_OF_JOB\nchown -R 0:0 {JOB}"


def _readme(source: ExportInput, usage: str, not_kept: Sequence[str]) -> str:
    """`not_kept` lists the guarantees of freshbench that the other harness does not keep."""
    paragraphs = [
        f"# freshbench {escape_markdown(source.release.manifest.version)}",
        source.release.canary,
        f"Tasks: {len(source.tasks)}, with the digest `{source.digest}`. Grader: `{_exported_grader()}`, which is "
        f"`{installed_grader()[:16]}` together with the scripts that run it in this harness. "
        "Quote both digests with a score. The code stays under its repositories' licences.",
        usage,
        "## Guarantees that this harness does not keep",
        "\n".join(f"- {line}" for line in not_kept),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _exported_grader() -> str:
    """The digest of the grader together with the scripts that run it in another harness."""
    return digest_of(installed_grader(), scripts_digest("exported"))

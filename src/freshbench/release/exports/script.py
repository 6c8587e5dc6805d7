"""A shell script that carries freshbench's grader and one task's hidden tests into another harness."""

import base64
import gzip
import json
import re
import tempfile
from pathlib import Path

from freshbench.grade import hidden_patch, limits_of, orders_of
from freshbench.grade.verdict import MAX_PATCH_MB
from freshbench.host.shipped import scripts
from freshbench.model.errors import InputError
from freshbench.model.snapshot import PYTHON
from freshbench.model.task import ValidTask
from freshbench.sandbox.runtime import JOB, pack_files

EVALUATE = f"{PYTHON}/bin/python -BEs {JOB}/exported/evaluate.py"
OFFLINE = f"{PYTHON}/bin/python -BEs {JOB}/exported/offline.py"
# What a reader of status lines would drop, join or take for a colour or a marker; and the escape itself.
_FRAGILE = re.compile(r"[^!-~ ]|^ | $| (?= )| (?=- )|\[(?=\d+m)|>(?=>)|%(?=[0-9A-F]{2})")


def line_name(test: str) -> str:
    """A test's id as it survives in a log. Most stay as they are, and no two become one."""
    return _FRAGILE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass")), test)


def unpacking(proven: ValidTask) -> str:
    """Commands that put it all under /job. As base64, no text of the repository is ever read by the shell."""
    validation, wires = proven.validation, proven.validation.tripwires
    if proven.snapshot.tests.junit and not (wires and wires.controls):
        raise InputError(
            f"{proven.id} has no control test, so another harness would resolve a patch that only exits with 0.",
            "Build and publish it again, or grade it with `freshbench grade --release`.",
        )
    task = {
        "plan": orders_of(proven.snapshot, proven.candidate, limits_of(validation), validation.plan, wires),
        "names": {test: line_name(test) for test in (*validation.fail_to_pass, *validation.pass_to_pass)},
        "tripwires": wires and wires.model_dump(),
        "most_patch_bytes": MAX_PATCH_MB << 20,
        "env": proven.snapshot.stack.env,
    }
    files = {f"{kind}/{name}": text for kind in ("grading", "exported") for name, text in scripts(kind).items()}
    files |= {"exported/task.json": json.dumps(task).encode(), "hidden.patch": hidden_patch(proven.candidate).encode()}
    with tempfile.TemporaryDirectory() as folder:
        pack_files(files, Path(folder, "job.tar"))
        packed = base64.encodebytes(gzip.compress(Path(folder, "job.tar").read_bytes(), mtime=0)).decode()
    reader = "import base64, io, sys, tarfile; tarfile.open(fileobj=io.BytesIO(base64.b64decode(sys.stdin.read())))"
    unpack = f"{PYTHON}/bin/python -BEs -W ignore -c '{reader}.extractall(\"/\")'"
    return f"rm -rf {JOB}\n{unpack} <<'END_OF_JOB'\n{packed}END_OF_JOB\nchown -R 0:0 {JOB}"

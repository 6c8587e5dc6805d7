"""Runs the user's `statement_command`. It is theirs, so it runs on this machine; the task reaches it only as JSON."""

import json
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from pydantic_core import to_jsonable_python

from freshbench.formats.text import decode
from freshbench.model.config import Config
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import FORMAT
from freshbench.model.review_decision import LONGEST_STATEMENT, plain_statement
from freshbench.model.task import ValidTask


def request(task: ValidTask) -> dict[str, object]:
    """What the command reads, for a task that has its statement by the rules."""
    return {
        "format": FORMAT,
        "id": task.id,
        "repo": task.repo,
        "statement": task.candidate.statement,
        "doubts": task.fairness.doubts if task.fairness else (),
        "needs": task.fairness.needs if task.fairness else (),
        "passages": [{"kind": passage.kind, "text": passage.text} for passage in task.passages if passage.text],
        "patch": task.candidate.fix_patch,
        "test_patch": task.candidate.test_patch,
        "fail_to_pass": task.whole_validation.fail_to_pass,
    }


def run(command: str, config: Config, asked: dict[str, object]) -> str:
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        given.write(json.dumps(to_jsonable_python(asked)).encode())
        given.seek(0)
        line = ["/bin/sh", "-c", command]
        process = psutil.Popen(line, cwd=config.folder, stdin=given, stdout=output, stderr=errors)
        fault = _wait(process, config.statement_seconds, lambda: max(output.tell(), errors.tell() // 100))
        errors.seek(max(0, errors.tell() - 2000))
        output.seek(0)
        try:
            text = "" if fault else plain_statement(decode(output.read()))
        except ValueError as error:
            fault = "printed text that is not UTF-8" if isinstance(error, UnicodeError) else f"failed: {error}"
        if fault:
            said = errors.read(2000).decode(errors="replace").strip()
            raise InfrastructureError(f"The statement_command {fault}.", said or "Run it by hand to see why.")
        return text


def _wait(process: psutil.Popen, seconds: float, written: Callable[[], int]) -> str:
    """What went wrong, if anything. It leaves no process behind."""
    deadline = time.monotonic() + seconds
    try:
        while written() <= 4 * LONGEST_STATEMENT:
            if time.monotonic() > deadline:
                return f"did not end within statement_seconds ({seconds:g})"
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.05)
                if written() <= 4 * LONGEST_STATEMENT:
                    return f"exited with {status}" if status else ""
        return f"printed more than {LONGEST_STATEMENT:,} characters"
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

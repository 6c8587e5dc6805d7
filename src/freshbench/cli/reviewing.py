"""A held task's evidence on the screen, and the walk through the held tasks."""

import os
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from freshbench.cli.explain import TESTS_SHOWN, fairness_rows, summary
from freshbench.cli.output import columns, say
from freshbench.cli.proof import proof_rows, survivors
from freshbench.formats.text import read_text
from freshbench.model.decide import open_flags
from freshbench.model.decision import plain_statement
from freshbench.model.errors import InputError
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import Task
from freshbench.pipeline.review import STATEMENT_GATES, decide
from freshbench.statement import without_interface
from freshbench.store import Workspace

_MAX_MB = 1
_CHOICES = "[a]pprove, [r]eject, [e]dit the statement, see the [p]atches, [s]kip, [q]uit"
_WORDS = ("approve", "reject", "edit", "patches", "skip", "quit")


def as_json(task: Task) -> dict[str, object]:
    found = {"fairness": task.fairness, "strictness": task.strictness, "decision": task.decision}
    survived = task.sensitivity.survivors if task.sensitivity else ()
    return {**summary(task), "doubts": open_flags(task), "survivors": survived, **found}


def evidence(task: Task) -> str:
    assert task.candidate
    assert task.validation
    parts = [f"{task.id}  {task.repo}  {task.change.fix_commit[:12]}\n{task.change.subject}", outcome(task)]
    tests = task.validation.fail_to_pass
    rows = [*fairness_rows(task), *proof_rows(task), ("source", ", ".join(task.candidate.source_files))]
    rows += [("FAIL_TO_PASS", str(len(tests))), *(("", test) for test in tests[:TESTS_SHOWN])]
    parts += [columns(rows, "  "), "Statement:\n" + textwrap.indent(task.candidate.statement or "(empty)", "  ")]
    if task.fairness and task.fairness.removed:
        removed = (f"  ({one.why}) {' '.join(one.text.split())}" for one in task.fairness.removed)
        parts.append("\n".join(["Taken out:", *removed]))
    return "\n\n".join([*parts, *survivors(task)])


def outcome(task: Task) -> str:
    lines = [f"{task.id} is {task.status}."]
    for doubt in open_flags(task) if task.status == Status.HELD else ():
        lines.append(f"  {doubt.reason}: {MEANINGS[doubt.reason]}. {doubt.detail}")
        lines += [f"    {line[:200]}" for line in doubt.evidence.splitlines()[:20]]
    return "\n".join(lines)


def where(store: Workspace, tasks: Sequence[Task]) -> str:
    paths = {str(store.decisions(b).path) for b in store.builds() if any(task.repo == b.repo for task in tasks)}
    return f"Decisions are kept in {', '.join(sorted(paths))}."


def fails_its_gates(task: Task) -> bool:
    return any(doubt.reason in STATEMENT_GATES for doubt in open_flags(task))


def read_statement(path: Path) -> str:
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path, _MAX_MB)
    try:
        if text := plain_statement(text):
            return text
    except ValueError as error:
        raise InputError(f"{path} cannot be a statement: {error}.", "Give plain text or Markdown.") from None
    raise InputError(f"The statement in {path} is empty.", "Write it, or drop a rewrite with --reset.")


def walk(store: Workspace, tasks: Sequence[Task]) -> None:
    for number, task in enumerate(tasks, 1):
        say(f"\n=== {number} of {len(tasks)} ===\n{evidence(task)}\n")
        if not _decide_on(store, task):
            break
    held = sum(row.status == Status.HELD for row in store.rows())
    say(f"\nStill held: {held}. {where(store, tasks)}")


def _decide_on(store: Workspace, task: Task) -> bool:
    """False when the maintainer has had enough."""
    while True:
        assert task.candidate
        answer = _ask(f"{_CHOICES}: ")
        choice = "quit" if answer is None else next((w for w in _WORDS if answer and w.startswith(answer.lower())), "")
        try:
            if choice in ("skip", "quit"):
                return choice == "skip"
            if choice == "patches":
                say(task.candidate.fix_patch + task.candidate.test_patch)
            elif choice == "approve":
                task = decide(store, task, verdict="approve")
            elif choice == "reject":
                task = decide(store, task, verdict="reject", note=_ask("Why? ") or "")
            elif choice == "edit":
                task = _rewritten(store, task)
        except InputError as error:
            say(f"Error: {error}", sys.stderr)
            continue
        if choice in ("approve", "reject", "edit"):
            say(evidence(task) if choice == "edit" else outcome(task))
            if task.status != Status.HELD:
                return True


def _rewritten(store: Workspace, task: Task) -> Task:
    """The draft stays on disk until it is recorded, so that no failure loses what was typed."""
    assert task.candidate
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    before = without_interface(task.candidate.statement, task.fairness.needs if task.fairness else ())
    draft = store.drafts / f"{task.id}.md"
    if not draft.exists():
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(before + "\n", encoding="utf-8")
    if status := subprocess.call(["/bin/sh", "-c", f"{editor} {shlex.quote(str(draft))}"]):
        raise InputError(f"The editor, {editor}, exited with {status}.", f"Set EDITOR. The draft is in {draft}.")
    if (text := read_statement(draft)) != before:
        task = decide(store, task, statement=text)
    draft.unlink()
    return task


def _ask(question: str) -> str | None:
    try:
        return input(question).strip()
    except EOFError:
        say()
        return None

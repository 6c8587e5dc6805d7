"""The interactive part of `freshbench review`: shows a flagged task's evidence, and asks for a decision."""

import os
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from freshbench.cli.explain import TESTS_SHOWN, proof_rows, speedup_rows, statement_rows, summary, survivors
from freshbench.cli.output import say
from freshbench.formats.terminal import columns
from freshbench.formats.text import read_text
from freshbench.model.decide_status import open_flags
from freshbench.model.difficulty import NO_RESULTS, UNSOLVED_FLAG, DifficultyEstimates
from freshbench.model.errors import InputError
from freshbench.model.review_decision import plain_statement
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import SealedTask, ValidTask
from freshbench.pipeline.review import STATEMENT_REASONS, record_decision
from freshbench.statement.interface_section import without_interface
from freshbench.store import Workspace

_MAX_MB = 1
_CHOICES = "[a]pprove, [r]eject, [e]dit the statement, see the [p]atches, [s]kip, [q]uit"
_WORDS = ("approve", "reject", "edit", "patches", "skip", "quit")


def as_json(task: SealedTask, estimates: DifficultyEstimates) -> dict[str, object]:
    if not isinstance(task, ValidTask):
        checks = {"fairness": task.fairness, "strictness": None, "decision": task.decision}
        return {**summary(task, estimates), "doubts": [], "survivors": [], **checks}
    found = {"fairness": task.fairness, "strictness": task.strictness, "decision": task.decision}
    survived = task.sensitivity.survivors if task.sensitivity else ()
    flags = [*open_flags(task), *_unsolved_flags(task, estimates)]
    return {**summary(task, estimates), "doubts": flags, "survivors": survived, **found}


def evidence(task: ValidTask, estimates: DifficultyEstimates) -> str:
    parts = [f"{task.id}  {task.repo}  {task.change.fix_commit[:12]}\n{task.change.subject}", outcome(task, estimates)]
    tests = task.validation.fail_to_pass
    rows = [*statement_rows(task), *proof_rows(task), ("source", ", ".join(task.candidate.source_files))]
    if task.validation.speedup:
        rows += speedup_rows(task.validation.speedup)
    else:
        rows += [("FAIL_TO_PASS", str(len(tests))), *(("", test) for test in tests[:TESTS_SHOWN])]
    parts += [columns(rows, "  "), "Statement:\n" + textwrap.indent(task.candidate.statement or "(empty)", "  ")]
    if task.fairness and task.fairness.removed:
        removed = (f"  ({part.why}) {' '.join(part.text.split())}" for part in task.fairness.removed)
        parts.append("\n".join(["Removed from the statement:", *removed]))
    return "\n\n".join([*parts, *survivors(task)])


def outcome(task: SealedTask, estimates: DifficultyEstimates) -> str:
    lines = [f"{task.id} is {task.status}."]
    for flag in (*_holding_flags(task), *_unsolved_flags(task, estimates)):
        lines.append(f"  {flag.reason}: {MEANINGS[flag.reason]}. {flag.detail}")
        lines += [f"    {line[:200]}" for line in flag.evidence.splitlines()[:20]]
    return "\n".join(lines)


def _holding_flags(task: SealedTask) -> list[ReviewFlag]:
    return open_flags(task) if isinstance(task, ValidTask) and task.status == Status.HELD else []


def _unsolved_flags(task: SealedTask, estimates: DifficultyEstimates) -> list[ReviewFlag]:
    return [UNSOLVED_FLAG] if task.id in estimates.awaiting_review else []


def where(store: Workspace, tasks: Sequence[SealedTask]) -> str:
    paths = {str(store.decisions(b).path) for b in store.builds() if any(task.repo == b.repo for task in tasks)}
    return f"Decisions are kept in {', '.join(sorted(paths))}."


def has_statement_flags(task: SealedTask) -> bool:
    return isinstance(task, ValidTask) and any(flag.reason in STATEMENT_REASONS for flag in open_flags(task))


def read_statement(path: Path) -> str:
    text = read_text(Path("/dev/stdin") if str(path) == "-" else path, _MAX_MB)
    try:
        if text := plain_statement(text):
            return text
    except ValueError as error:
        raise InputError(f"{path} cannot be a statement: {error}.", "Give plain text or Markdown.") from None
    raise InputError(f"The statement in {path} is empty.", "Write it, or drop a rewrite with --reset.")


def walk(store: Workspace, tasks: Sequence[ValidTask], estimates: DifficultyEstimates) -> None:
    for number, task in enumerate(tasks, 1):
        say(f"\n=== {number} of {len(tasks)} ===\n{evidence(task, estimates)}\n")
        if not _decide_on(store, task, estimates):
            break
    held = sum(row.status == Status.HELD for row in store.rows())
    say(f"\nStill held: {held}. {where(store, tasks)}")


def _decide_on(store: Workspace, task: ValidTask, estimates: DifficultyEstimates) -> bool:
    """Returns False when the maintainer wants to stop."""
    while True:
        choice = _ask_choice()
        if choice in ("skip", "quit"):
            return choice == "skip"
        if choice == "patches":
            say(task.candidate.fix_patch + task.candidate.test_patch)
            continue
        try:
            if choice == "edit":
                decided = _rewritten(store, task)
            elif choice == "approve":
                decided = record_decision(
                    store, task, verdict="approve", is_unsolved=task.id in estimates.awaiting_review
                )
            else:
                decided = record_decision(store, task, verdict="reject", note=_ask("Why? ") or "")
        except InputError as error:
            say(f"Error: {error}", sys.stderr)
            continue
        if choice != "edit" or decided.candidate.statement != task.candidate.statement:
            # The flag is settled: the task was judged, or its results are for another statement.
            estimates = NO_RESULTS
        if choice == "edit" and isinstance(decided, ValidTask):
            say(evidence(decided, estimates))
        else:
            say(outcome(decided, estimates))
        if not isinstance(decided, ValidTask) or decided.status != Status.HELD:
            return True
        task = decided


def _ask_choice() -> str:
    while True:
        answer = _ask(f"{_CHOICES}: ")
        if answer is None:
            return "quit"
        for word in _WORDS:
            if answer and word.startswith(answer.lower()):
                return word


def _rewritten(store: Workspace, task: ValidTask) -> SealedTask:
    """The draft stays on disk until it is recorded, so that no failure loses what was typed."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    before = without_interface(task.candidate.statement, task.fairness.needs if task.fairness else ())
    draft = store.drafts / f"{task.id}.md"
    if not draft.exists():
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(before + "\n", encoding="utf-8")
    status = subprocess.call(["/bin/sh", "-c", f"{editor} {shlex.quote(str(draft))}"])
    if status:
        raise InputError(f"The editor, {editor}, exited with {status}.", f"Set EDITOR. The draft is in {draft}.")
    text = read_statement(draft)
    rewritten = task if text == before else record_decision(store, task, statement=text)
    draft.unlink()
    return rewritten


def _ask(question: str) -> str | None:
    try:
        return input(question).strip()
    except EOFError:
        say()
        return None

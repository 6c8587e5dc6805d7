"""`freshbench review`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options, review_prompt
from freshbench.cli.explain import summary
from freshbench.cli.notices import Notices
from freshbench.cli.output import emit, say
from freshbench.model.errors import InputError
from freshbench.model.task import SealedTask
from freshbench.pipeline import review
from freshbench.pipeline.difficulty import DifficultyEstimator
from freshbench.store import Workspace


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TASK]...", help="The tasks to review. Default: every held or unsolved task."),
    ] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Accept the tasks despite their review flags.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Reject the tasks.")] = False,
    statement: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the statement of one task. - reads standard input.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A note to keep with the decision.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Undo the decision and any rewritten statement.")] = False,
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove the stored dates, overlaps and leaks against the tasks.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="Print the evidence, and ask nothing.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Without a flag, the command shows the evidence about each task that is held, or that no system solves, and asks
    what to do. Decisions are saved in freshbench-decisions.toml, which later builds read.

    Example: freshbench review fb-1a2b --statement better.md
    """
    acting = approve or reject or reset or clear or statement is not None
    if approve + reject + reset + clear + listing > 1 or (statement and (reject or reset or clear or listing)):
        raise InputError("Those flags contradict each other.", "Give one; only --statement and --approve go together.")
    if note is not None and (reset or clear or not acting):
        raise InputError("--note belongs to a decision.", "Add --approve, --reject or --statement.")
    if (acting and not names) or (statement and len(names or ()) > 1):
        raise InputError(
            f"Name {'one task' if statement else 'the tasks'} to decide on.", "`freshbench review --list` shows them."
        )
    store = Workspace.open(workspace)
    estimator = DifficultyEstimator(store, Notices())
    if clear:
        cleared = review.clear_evidence_against(store, names or [])
        if json:
            estimates = estimator.of_workspace()
            emit([summary(task, estimates) for task in cleared])
        else:
            say(f"Cleared the evidence against {', '.join(task.id for task in cleared)}.")
            say("Next: freshbench build. It judges them again, by what its own issues and corpora show.")
        return

    review.apply_new_decisions(store)
    estimates = estimator.for_review()
    flagged = estimates.awaiting_review
    tasks = review.tasks_to_review(store, names or [], flagged)
    if not acting:
        if json:
            emit([review_prompt.as_json(task, estimates) for task in tasks])
        elif not tasks:
            say("No task is held.")
        elif listing:
            say("\n\n".join(review_prompt.evidence(task, estimates) for task in tasks))
        else:
            review_prompt.walk(store, tasks, estimates)
        return

    decided: list[SealedTask]
    if reset:
        decided = [review.reset_decision(store, task) for task in tasks]
    else:
        text = review_prompt.read_statement(statement) if statement else None
        verdict: review.ReviewVerdict | None = "approve" if approve else "reject" if reject else None
        decided = [
            review.record_decision(
                store, task, verdict=verdict, statement=text, note=note, is_unsolved=task.id in flagged
            )
            for task in tasks
        ]
    estimates = estimator.for_review()
    if json:
        emit([review_prompt.as_json(task, estimates) for task in decided])
    else:
        outcomes = [review_prompt.outcome(task, estimates) for task in decided]
        say("\n".join([*outcomes, review_prompt.where(store, decided)]))
    if statement and review_prompt.has_statement_flags(decided[0]):
        raise typer.Exit(1)

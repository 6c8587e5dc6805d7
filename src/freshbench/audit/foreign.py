"""The answer to someone else's task, from patch files or from rows in SWE-bench's layout."""

import re
from pathlib import Path

from freshbench.formats.answer import Answer
from freshbench.formats.text import read_text
from freshbench.model.errors import InputError
from freshbench.store.rows import task_rows

MAX_PATCH_MB = 16
_COMMIT = re.compile(r"(?m)^(?:From|commit) ([0-9a-f]{40})\b")


def read_patch(path: Path) -> str:
    text = read_text(path, MAX_PATCH_MB, "replace").replace("\r\n", "\n")
    if not Answer(text).edits:
        raise InputError(f"{path} is no patch, or changes no text.", "Give a unified diff, as `git diff` writes.")
    return text


def commits_in(patch: str) -> tuple[str, ...]:
    """`git show` and `git format-patch` name them."""
    return tuple(_COMMIT.findall(patch))


def read_rows(path: Path) -> dict[str, Answer]:
    """By instance id, in lower case."""
    answers: dict[str, Answer] = {}
    for fields in task_rows(path):
        name = fields["instance_id"].lower()
        # SWE-bench ends an id with the pull request's number, and SWE-bench Pro has the fix's commit in it.
        pull, commits = re.fullmatch(r".+__.+-(\d+)", name), re.findall(r"-([0-9a-f]{40})\b", name)[:1]
        answer = Answer(
            fields["patch"],
            fields["test_patch"],
            project=fields["repo"].strip(),
            base_commit=fields["base_commit"].strip().lower(),
            fix_commits=tuple(filter(None, [fields["fix_commit"].strip().lower(), *commits])),
            pull_number=fields["pull_number"].strip() or (pull[1] if pull else ""),
            statement=fields["problem_statement"],
        )
        if answers.setdefault(name, answer) != answer:
            raise InputError(f"{path} has two different rows for {name}.", "Keep one of them.")
    return answers

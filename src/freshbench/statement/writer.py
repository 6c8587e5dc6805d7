"""Writes a valid task's problem statement: chooses passages, redacts them, adds the Interface section, and flags it.

The Interface section lists what the hidden tests need and the rest of the statement does not give.
"""

import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import ChangeTrees, interface_analyzer
from freshbench.formats.keywords import has_word, keywords
from freshbench.git.repository import Repository
from freshbench.model.statement import Fairness, Need, Passage, Writer
from freshbench.model.task import ValidTask
from freshbench.statement.leaks import LeakFinder
from freshbench.statement.redaction import HintDetector, Redactor
from freshbench.statement.review_flags import broad_flags, docstring_flags, leak_flags, thin_flags

STATEMENT_VERSION = 4
"""Raise it when the same passages could give another statement or another review flag."""
_ENOUGH_KEYWORDS = 15
"""A pull request with this many keywords needs no help from the commit messages."""
_HEADING = "## Interface"
_MOST_VALUES = 8
"""A longer list of keywords or translations is the fix itself."""
_LISTS = {
    ("name", "parameter"): "The tests use these names:",
    ("exception",): "The tests expect these errors or warnings:",
    ("message",): "The tests expect these exact texts (a placeholder such as `{name}` stands for a value):",
    ("value",): "The tests expect these values to be known:",
}


def write_statement(repo: Repository, task: ValidTask, written: tuple[Writer, str] | None = None) -> ValidTask:
    """Sets the task's statement and `fairness`. A text that someone has `written` is checked, but not redacted."""
    trees = ChangeTrees(repo, task.change, task.candidate)
    analysis = interface_analyzer(task.snapshot.tests).analyze(trees, task.validation.fail_to_pass)
    leaks = LeakFinder(task, trees, analysis)
    hints = HintDetector(trees, analysis)
    redactor = Redactor(leaks, hints)
    sources: list[str]
    if written:
        writer, text = written
        body = without_interface(text.strip(), analysis.needs)
        sources = [writer]
    else:
        writer = "rules"
        for passages, fewest_keywords in _selections(task.passages):
            redactor = Redactor(leaks, hints)
            texts = [(passage.source, redactor.redact(passage)) for passage in passages]
            body = "\n\n".join(text for _, text in texts if text)
            sources = [source for source, text in texts if text]
            if len(keywords(body)) >= fewest_keywords and not thin_flags(body, (), task.candidate, analysis):
                break

    statement, needs = _with_interface(body, analysis.needs)
    flags = (
        *leak_flags([*leaks.identifying_leaks(statement), *leaks.code_leaks(body)]),
        *broad_flags(task),
        *thin_flags(body, needs, task.candidate, analysis),
        *docstring_flags(statement, redactor.docstring_quotes, analysis.test_text),
    )
    removed = tuple(redactor.removed)
    fields = {"statement": statement, "statement_sources": tuple(dict.fromkeys(sources))}
    return task.updated(
        candidate=task.candidate.model_copy(update=fields),
        fairness=Fairness(version=STATEMENT_VERSION, writer=writer, needs=needs, removed=removed, doubts=flags),
    )


def _selections(passages: Sequence[Passage]) -> Iterator[tuple[list[Passage], int]]:
    """Ever larger selections of the passages, each with the number of keywords that makes it enough."""
    issues = [passage for passage in passages if passage.kind == "issue"]
    if issues:
        yield issues, 0
    if any(passage.kind == "pull request" for passage in passages):
        yield [passage for passage in passages if passage.kind != "commit"], _ENOUGH_KEYWORDS
    relevant = list(_relevant(passages))
    commits = [passage for passage in relevant if passage.kind == "commit"]
    # A later commit with only a subject is a step of the work, and the next step may have undone it.
    steps = [passage for passage in commits if "\n" not in passage.text and passage != commits[0]]
    if steps:
        yield [passage for passage in relevant if passage not in steps], 0
    yield relevant, 0


def _relevant(passages: Sequence[Passage]) -> Iterator[Passage]:
    """A branch's later commits mostly answer a review. They count only if they are on the subject and add to it."""
    commits = [passage for passage in passages if passage.kind == "commit"]
    main = [*commits[:1], *(passage for passage in passages if passage.kind != "commit")]
    known = {word for passage in main for word in keywords(passage.text)}
    for passage in passages:
        words = keywords(passage.text)
        if passage in main or (len(words & known) >= min(2, len(known)) and len(words - known) >= 3):
            known |= words
            yield passage


def _with_interface(body: str, needs: Sequence[Need]) -> tuple[str, tuple[Need, ...]]:
    """Returns the statement with an Interface section if it needs one, and the needs with `given_by` set."""
    unstated = [need for need in needs if not all(_gives(body, word, need) for word in need.words)]
    listed = [need for need in unstated if need.line]
    if sum(need.kind == "value" for need in unstated) > _MOST_VALUES:
        listed = [need for need in listed if need.kind != "value"]
    places = dict.fromkeys(unstated, "nothing") | dict.fromkeys(listed, "interface")
    given = tuple(need.model_copy(update={"given_by": places.get(need, "statement")}) for need in needs)
    sections = []
    for kinds, title in _LISTS.items():
        lines = [f"- {need.line}" for need in listed if need.kind in kinds]
        if lines:
            sections.append("\n".join([title, "", *lines]))
    if not sections:
        return body, given
    if _HEADING not in body.split("\n"):
        sections.insert(0, _HEADING)
    return "\n\n".join([body, *sections]).strip("\n"), given


def without_interface(statement: str, needs: Sequence[Need]) -> str:
    """Removes the generated lines of the Interface section, and keeps any lines that a writer added to it."""
    body, found, rest = f"\n\n{statement}".rpartition(f"\n\n{_HEADING}\n\n")
    if not found or set(_LISTS.values()).isdisjoint(rest.split("\n")):
        return statement
    ours = {*_LISTS.values(), *(f"- {need.line}" for need in needs)}
    theirs = re.sub(r"\n{3,}", "\n\n", "\n".join(line for line in rest.split("\n") if line not in ours)).strip("\n")
    return (body + found + theirs if theirs else body).strip("\n")


def _gives(body: str, word: str, need: Need) -> bool:
    """An ordinary word gives a name only where it is written as code."""
    if need.kind != "message" and re.fullmatch(r"[a-z]+", word):
        return re.search(rf"[`'\".]{word}\b|\b{word}[=(`]|\w\([^()\n]*\b{word}\b", body) is not None
    return has_word(body, word)

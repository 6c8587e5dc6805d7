"""Writes the problem statement of a valid task: chooses passages, redacts them, adds the interface, and flags it."""

from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import ChangeTrees, interface_analyzer
from freshbench.formats.keywords import keywords
from freshbench.git import Repository
from freshbench.model.statement import Fairness, Passage, Writer
from freshbench.model.task import ValidTask
from freshbench.statement.interface_section import with_interface, without_interface
from freshbench.statement.leaks import LeakFinder
from freshbench.statement.redaction import HintDetector, Redactor
from freshbench.statement.review_flags import broad_flags, docstring_flags, leak_flags, thin_flags

STATEMENT_VERSION = 4
"""Raise it when the same passages could give another statement or another review flag."""
_ENOUGH_KEYWORDS = 15
"""A pull request with this many keywords needs no help from the commit messages."""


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

    statement, needs = with_interface(body, analysis.needs)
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

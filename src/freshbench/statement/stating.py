"""Gives a valid task its statement, and the evidence on whether that is fair."""

from collections.abc import Iterator, Sequence

from freshbench.git import Repository
from freshbench.model.statement import Fairness, Passage, Removal, Writer
from freshbench.model.task import Task
from freshbench.statement import gates
from freshbench.statement.hidden import Hidden
from freshbench.statement.hints import Hints
from freshbench.statement.interface import disclose, find_needs, without_interface
from freshbench.statement.leaks import Leaks
from freshbench.statement.scrubbing import Scrubber
from freshbench.statement.trees import Trees
from freshbench.statement.wording import terms

STATEMENT_VERSION = 4
"""Raise it when the same texts could give another statement or another doubt."""
_ENOUGH = 15
"""With this many telling words, a text needs no help from those that rank below it."""


def state(repo: Repository, task: Task, written: tuple[Writer, str] | None = None) -> Task:
    """From the task's passages. A text that someone has `written` is not edited, but meets the same gates."""
    case = _Case(repo, task)
    if written:
        writer, text = written
        return case.judged(without_interface(text.strip(), case.needs), writer, (writer,))
    for passages, least in _choices(task.passages):
        scrub = Scrubber(case.leaks, Hints(case.trees, case.hidden, case.needs))
        texts = [(passage.source, text) for passage in passages if (text := scrub(passage))]
        body = "\n\n".join(text for _, text in texts)
        stated = case.judged(body, "rules", tuple(dict.fromkeys(source for source, _ in texts)), scrub.removed)
        if len(terms(body)) >= least and not any(gates.thin(body, (), case.trees, case.hidden)):
            break
    return stated


def _choices(passages: Sequence[Passage]) -> Iterator[tuple[list[Passage], int]]:
    """Ever more of the passages, each time with the telling words that would make them enough."""
    if issues := [passage for passage in passages if passage.kind == "issue"]:
        yield issues, 0
    if any(passage.kind == "pull request" for passage in passages):
        yield [passage for passage in passages if passage.kind != "commit"], _ENOUGH
    # A later commit with only a subject is a step of the work, and the next step may have undone it.
    wanted = list(_to_the_point(passages))
    commits = [passage for passage in wanted if passage.kind == "commit"]
    if bare := [passage for passage in commits if "\n" not in passage.text and passage != commits[0]]:
        yield [passage for passage in wanted if passage not in bare], 0
    yield wanted, 0


def _to_the_point(passages: Sequence[Passage]) -> Iterator[Passage]:
    """A branch's later commits mostly answer a review. One counts if it is on the subject and adds to it."""
    commits = [passage for passage in passages if passage.kind == "commit"]
    lead = [*commits[:1], *(passage for passage in passages if passage.kind != "commit")]
    known = {word for passage in lead for word in terms(passage.text)}
    for passage in passages:
        words = terms(passage.text)
        if passage in lead or (len(words & known) >= min(2, len(known)) and len(words - known) >= 3):
            known |= words
            yield passage


class _Case:
    def __init__(self, repo: Repository, task: Task) -> None:
        assert task.candidate
        assert task.validation
        self.task, self.candidate = task, task.candidate
        self.trees = Trees(repo, task.change, task.candidate)
        self.hidden = Hidden(self.trees, task.validation.fail_to_pass)
        self.needs = find_needs(self.trees, self.hidden)
        self.leaks = Leaks(task, self.trees, self.hidden, self.needs)

    def judged(self, body: str, writer: Writer, sources: tuple[str, ...], removed: Sequence[Removal] = ()) -> Task:
        statement, needs = disclose(body, self.needs)
        doubts = (
            *gates.leaking([*self.leaks.everywhere(statement), *self.leaks.in_body(body)]),
            *gates.broad(self.task),
            *gates.thin(body, needs, self.trees, self.hidden),
            *gates.wanting(statement, removed, self.hidden),
        )
        return self.task.updated(
            candidate=self.candidate.model_copy(update={"statement": statement, "statement_sources": sources}),
            fairness=Fairness(version=STATEMENT_VERSION, writer=writer, needs=needs, removed=removed, doubts=doubts),
        )

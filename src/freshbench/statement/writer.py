"""Writes a valid task's problem statement, and flags it.

A statement has up to four parts: what the change's own texts say about behaviour, examples, outdated tests, and the
Interface section. The better the examples cover the failing tests, the less is taken from the texts.
"""

from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis, interface_analyzer
from freshbench.ecosystems.runners import function_of
from freshbench.formats.keywords import keywords
from freshbench.formats.markdown import MarkdownBlock, RepeatFilter, join_blocks
from freshbench.git.repository import Repository
from freshbench.model.examples import Example
from freshbench.model.statement import Fairness, Need, Passage, Writer
from freshbench.model.task import ValidTask
from freshbench.statement.documentation import documentation_passages
from freshbench.statement.examples_section import example_text, examples_section, outdated_tests_section, that_fit
from freshbench.statement.hints import HintDetector
from freshbench.statement.interface_section import with_interface, without_interface
from freshbench.statement.leaks import LeakFinder
from freshbench.statement.redaction import RedactedPassage, Redactor
from freshbench.statement.review_flags import (
    broad_flags,
    changed_expectation_flags,
    leak_flags,
    missing_need_flags,
    too_short_flags,
)

STATEMENT_VERSION = 5
"""Raise it when the same passages could give another statement or another review flag."""
_KEYWORDS_IN_A_SUMMARY = 5
_SHARE_THAT_SPEAKS_FOR_ITSELF = 0.5
"""If examples show fewer of the failing tests than this, the body of a message may hold the only word on the rest."""

Selection = list[tuple[Passage, list[MarkdownBlock]]]


def write_statement(repo: Repository, task: ValidTask, written: tuple[Writer, str] | None = None) -> ValidTask:
    """Sets the task's statement and `fairness`. A text that someone has `written` is checked, but not redacted."""
    trees = ChangeTrees(repo, task.change, task.candidate)
    analysis = interface_analyzer(task.snapshot.tests).analyze(trees, task.validation.fail_to_pass)
    leaks = LeakFinder(task, trees, analysis)
    found = task.symptoms.examples if task.symptoms else ()
    examples = that_fit([example for example in found if not leaks.leaks_in_example(example_text(example))])
    hints = HintDetector(trees, analysis, examples_section(examples))
    redactor = Redactor(leaks, hints)
    passages = [*_relevant(task.passages), *documentation_passages(task, trees, analysis)]
    redacted = list(map(redactor.redact, passages))
    needs = _needs(task, analysis)

    selection: Selection = []
    if written:
        writer, body = written[0], without_interface(written[1].strip(), needs)
        sources: list[str] = [writer]
        # A model is asked to keep the examples, and nothing else would make sure that it does.
        if writer == "model":
            missing = [example for example in examples if example_text(example) not in body]
            body = "\n\n".join(filter(None, [body, examples_section(missing)]))
        examples = [example for example in examples if example.script.code.strip() in body]
    else:
        for selection in _selections(redacted, analysis, hints.is_feature, _share_shown(task, examples)):
            if not too_short_flags(_text_of(selection), _share_shown(task, examples), task.candidate, analysis):
                break
        parts = _text_of(selection), examples_section(examples), _outdated_tests(task, examples, leaks)
        writer, body = "rules", "\n\n".join(filter(None, parts))
        sources = [passage.source for passage, blocks in selection if join_blocks(blocks)] + ["examples"] * bool(
            examples
        )

    statement, given = with_interface(body, needs)
    prose = _without(body, examples)
    flags = (
        *leak_flags([*leaks.identifying_leaks(_without(statement, examples)), *leaks.code_leaks(prose)]),
        *broad_flags(task),
        *too_short_flags(
            prose if written else _text_of(selection), _share_shown(task, examples), task.candidate, analysis
        ),
        *missing_need_flags(given, analysis),
        *(() if written else changed_expectation_flags(statement, _unshown_failures(task, examples), task.candidate)),
    )
    used = [block for _, blocks in selection for block in blocks]
    unused = [(part.passage, [block for block in (*part.body, *part.hints) if block not in used]) for part in redacted]
    fairness = Fairness(
        version=STATEMENT_VERSION,
        writer=writer,
        needs=given,
        removed=() if written else list(dict.fromkeys(removal for part in redacted for removal in part.removed)),
        doubts=flags,
        hints=_text_of(unused),
    )
    fields = {"statement": statement, "statement_sources": tuple(dict.fromkeys(sources))}
    return task.updated(candidate=task.candidate.model_copy(update=fields), fairness=fairness)


def _selections(
    redacted: Sequence[RedactedPassage], analysis: InterfaceAnalysis, is_feature: bool, share_shown: float
) -> Iterator[Selection]:
    """Ever larger selections. Texts that were written before the fix, or for users, come first."""

    def summaries(*kinds: str) -> Selection:
        return [(part.passage, part.summary) for part in redacted if part.passage.kind in kinds and part.summary]

    tested = keywords(analysis.test_text)
    issues, entries, documentation = summaries("issue"), summaries("changelog"), summaries("documentation")
    titles = summaries("pull request", "commit")
    best_title = sorted(titles, key=lambda title: -len(keywords(_text_of([title])) & tested))[:1]
    bodies = [(part.passage, part.body) for part in redacted]
    # An issue asks for a feature before its design is settled, and examples show only a part of it.
    if (is_feature and not documentation) or (share_shown < _SHARE_THAT_SPEAKS_FOR_ITSELF and not issues):
        yield [*issues, *(entries or best_title), *bodies, *documentation]
    for first in ([] if is_feature else issues, [*issues, *entries]):
        if first:
            yield [*first, *documentation]
    yield [*issues, *best_title, *entries, *documentation]
    yield [*issues, *best_title, *entries, *bodies, *documentation]


def _text_of(selection: Selection) -> str:
    repeats = RepeatFilter()
    texts = []
    for passage, blocks in selection:
        without_repeats = list(map(repeats.without_repeats, blocks))
        # An issue keeps its repeats. Its expected and actual results differ little, and both are needed.
        texts.append(join_blocks(blocks if passage.kind in ("issue", "documentation") else without_repeats))
    return "\n\n".join(filter(None, texts))


def _relevant(passages: Sequence[Passage]) -> Iterator[Passage]:
    """A later commit of a branch that has only a subject is a step of the work, which the next may have undone."""
    commits = [passage for passage in passages if passage.kind == "commit"]
    has_a_title = any(len(keywords(commit.text)) >= _KEYWORDS_IN_A_SUMMARY for commit in commits[:1])
    return (
        passage for passage in passages if not (has_a_title and passage in commits[1:] and "\n" not in passage.text)
    )


def _needs(task: ValidTask, analysis: InterfaceAnalysis) -> list[Need]:
    """Those that reading the tests found, and those that running them found."""
    modules = [need.text.replace(".", "/") for need in analysis.needs if need.kind == "name"]
    found = task.symptoms.needs if task.symptoms else ()
    return [*analysis.needs, *(need for need in found if not any(module in need.text for module in modules))]


def _share_shown(task: ValidTask, examples: Sequence[Example]) -> float:
    """The share of the FAIL_TO_PASS functions that have an example."""
    functions = set(map(function_of, task.validation.fail_to_pass))
    return len({function_of(example.test) for example in examples}) / max(1, len(functions))


def _unshown_failures(task: ValidTask, examples: Sequence[Example]) -> dict[str, str]:
    """The outdated tests that are required in a new form which no example shows, each with its error."""
    unshown = set(map(function_of, task.validation.fail_to_pass)) - {function_of(example.test) for example in examples}
    outdated = task.symptoms.outdated_tests if task.symptoms else {}
    return {test: error for test, error in outdated.items() if function_of(test) in unshown}


def _outdated_tests(task: ValidTask, examples: Sequence[Example], leaks: LeakFinder) -> str:
    """An error gives the answer to its test, so the errors are shown only if some required test stays unknown."""
    errors = {function_of(test): " ".join(error.split()) for test, error in _unshown_failures(task, examples).items()}
    known = {*errors, *(function_of(example.test) for example in examples if example.has_own_input)}
    if known >= set(map(function_of, task.validation.fail_to_pass)):
        errors = {}
    functions = dict.fromkeys(map(function_of, task.symptoms.outdated_tests if task.symptoms else ()))
    safe = {test: error for test, error in errors.items() if not any(leaks.identifying_leaks(error))}
    shown = {test: error for test, error in safe.items() if not any(leaks.code_leaks(error))}
    return outdated_tests_section(
        {test: shown.get(test, "") for test in functions if not any(leaks.identifying_leaks(test))}
    )


def _without(text: str, examples: Sequence[Example]) -> str:
    """The examples have been checked for leaks already, by rules that allow for their data."""
    for example in examples:
        text = text.replace(example_text(example), "")
    return text

"""Writes a valid task's problem statement, and flags it.

A statement has up to five parts: what the change's own texts say about behaviour, examples, outdated tests, the
environment, and the Interface section. The better the examples cover the failing tests, the less is taken from the
texts.
"""

from freshbench.ecosystems.interface import InterfaceAnalysis
from freshbench.git.repository import Repository
from freshbench.model.statement import Fairness, Need, Writer
from freshbench.model.task import ValidTask
from freshbench.statement.description import ChangeAnalysis, describe
from freshbench.statement.environment_section import environment_section
from freshbench.statement.examples_section import example_text, that_fit, with_examples, without_examples
from freshbench.statement.interface_section import with_interface, without_interface
from freshbench.statement.leaks import LeakFinder
from freshbench.statement.outdated_tests import OutdatedTests
from freshbench.statement.passage_choice import hints_beside, text_of
from freshbench.statement.review_flags import broad_flags, leak_flags, missing_need_flags, too_short_flags
from freshbench.statement.series_description import describe_series

STATEMENT_VERSION = 9
"""Raise it when the same passages could give another statement or another review flag."""


def write_statement(repo: Repository, task: ValidTask, written: tuple[Writer, str] | None = None) -> ValidTask:
    """Sets the task's statement and `fairness`. A text that someone has `written` is checked, but not redacted."""
    whole = ChangeAnalysis.of(repo, task, task.snapshot.tests, task.validation.fail_to_pass)
    analysis = whole.interface
    needs = _needs(task, analysis)
    leaks = LeakFinder(task, whole.trees, analysis)
    found = task.symptoms.examples if task.symptoms else ()
    safe = [example for example in found if not leaks.leaks_in(example_text(example), is_example=True)]
    description = describe_series(repo, task, leaks, safe) if task.members else describe(whole, leaks, that_fit(safe))
    examples = description.examples
    outdated = OutdatedTests(task, examples)

    if written:
        writer, body = written[0], without_interface(written[1].strip(), needs)
        sources: list[str] = [writer]
        # A model is asked to keep the examples, and nothing else would make sure that it does.
        if writer == "model":
            body = with_examples(body, examples)
        shown = [example for example in examples if example.script.code.strip() in body]
        thin = too_short_flags(without_examples(body, examples), whole.share_shown(shown), task.candidate, analysis)
    else:
        writer, body = "rules", _joined(with_examples(description.prose, examples), outdated.section(leaks))
        sources = [passage.source for passage, blocks in description.selection if text_of([(passage, blocks)])]
        sources += ["examples"] if examples else []
        thin = description.flags

    # The statement of a writer may have this section already, from the text that it was shown.
    environment = environment_section(task.snapshot)
    statement, given = with_interface(body if environment in body else _joined(body, environment), needs)
    # The examples have been checked for leaks already, by rules that allow for their data. The environment names
    # dependencies in forms such as `crate@1.0`, which look like addresses.
    rest_of_statement, rest_of_body = (
        without_examples(text, examples).replace(environment, "") for text in (statement, body)
    )
    flags = (
        *leak_flags([*leaks.identifying_leaks(rest_of_statement), *leaks.code_leaks(rest_of_body)]),
        *(() if task.members else broad_flags(task)),
        *thin,
        *missing_need_flags(given, analysis),
        *(() if writer == "maintainer" else outdated.flags(statement)),
    )
    fairness = Fairness(
        version=STATEMENT_VERSION,
        writer=writer,
        needs=given,
        removed=()
        if written
        else list(dict.fromkeys(removal for part in description.redacted for removal in part.removed)),
        doubts=flags,
        hints=hints_beside([] if written else description.selection, description.redacted),
    )
    fields = {"statement": statement, "statement_sources": tuple(dict.fromkeys(sources))}
    return task.updated(candidate=task.candidate.model_copy(update=fields), fairness=fairness)


def _needs(task: ValidTask, analysis: InterfaceAnalysis) -> list[Need]:
    """Those that reading the tests found, and those that running them found."""
    modules = [need.text.replace(".", "/") for need in analysis.needs if need.kind == "name"]
    found = task.symptoms.needs if task.symptoms else ()
    return [*analysis.needs, *(need for need in found if not any(module in need.text for module in modules))]


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))

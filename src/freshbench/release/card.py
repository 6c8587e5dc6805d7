"""The dataset card: its YAML header for `datasets`, its text, and its table of the checks that ran."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any

import yaml

from freshbench.ecosystems.runners import Capability, runner_of
from freshbench.ecosystems.syntax.parsing import can_be_parsed
from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.dates import show
from freshbench.model.difficulty import BANDS, EASY_FROM, HARD_BELOW, REFERENCE_SYSTEM, SIZE_ERROR, expected_score
from freshbench.model.funnel import PLURALS, Funnel
from freshbench.model.release import SETS
from freshbench.model.screening import CorpusScreening
from freshbench.model.status import MEANINGS
from freshbench.model.task import ValidTask
from freshbench.model.validation import runner_name
from freshbench.release.manifest import (
    MANIFEST,
    SOLVER_TABLE,
    SPLIT,
    TABLE,
    Manifest,
    Release,
    count_kinds,
    count_languages,
)
from freshbench.release.parquet import COLUMNS

NOT_RUN = "not run"
_APPROVED = "approved after review"
_HISTORY_VERDICTS = {"too_small": "not judged (too little text to compare)", "review": "resembling older code"}
# Markup, HTML, mathematics, and the characters from which a renderer makes a link of its own accord.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)

_CARD = """\
{header}
# freshbench release {version}

{canary}

This dataset measures whether a system can make a real change to a real repository. A solver gets a problem statement
and the repository as it was before the change. Its patch must make that change's hidden tests pass, and keep the other
tests passing. The quality of the code is not measured.

{summary}

{loading}

## Sets

The anchor set was drawn once and is frozen, so it links the scores of different releases. The frontier set holds
recent tasks. A task may be in both. A task is fresh only for a model whose training data ends before the task was first
public: `freshbench slice --model NAME` selects those tasks.

{sets}

## Difficulty

{difficulty}

## Citing a score

Give the set or slice with its digest and size, the grader, an interval, and the model, harness, budget and network
policy. Scores on different frontiers are not comparable.

> N of {count} resolved (95% interval A to B) on freshbench {version}, digest {digest}, grader {grader}

## Columns

**A solver may see only {visible}.** The other columns{other_answers} hold the
answer or lead to it.

{columns}

## What was checked

Figures count tasks unless they say otherwise. A check that reads "not run" gives no assurance.

{checks}

## Repositories

Patches, tests and statements come from these repositories, and stay under their licences.

{repositories}

## Funnel

The outcome of every change that was mined for the release.

{funnel}

## Limits

- Dates are those on record. Work that was discussed or shared earlier than its record shows looks fresher
  than it is.
- The fixes are in the repositories' own history. A solver that can reach a repository can look them up.
- A later task's snapshot may hold an earlier task's fix, so each task needs a solver with no memory of the others.
- The anchor set ages. A model that was trained after its tasks were public may have seen them.
- Tests accept some wrong fixes and reject some right ones, and a cheat written against the grader can pass.
"""
_LOADING = """\
```python
from datasets import load_dataset

tasks = load_dataset("path/to/this/folder", split="{split}")
```

A second argument selects a part: {parts}.

`evidence/` has the whole record of each task, and `{manifest}` the digest of each task and file.
`freshbench verify FOLDER` checks them, and with `--deep` repeats the validation and the audit."""


def escape_markdown(text: str) -> str:
    """Text from a repository, made safe to use within a line or a table cell."""
    one_line = "".join(character if character.isprintable() else " " for character in text)
    return _MARKUP.sub(r"\\\g<0>", one_line)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def configuration(name: str, digest: str, splits: Mapping[str, str], **options: Any) -> dict[str, Any]:
    # `datasets` keys its cache on the folder's name and the header, not on the data. Without the
    # digest, it would serve the rows of another folder of the same name.
    files = [{"split": split, "path": path} for split, path in splits.items()]
    return {"config_name": name, "description": f"sha256:{digest}", "data_files": files, **options}


def configurations(manifest: Manifest) -> list[dict[str, Any]]:
    """The `datasets` configurations of a release: all tasks, each set, and the solver's columns."""

    def part(name: str, table: str, **options: Any) -> dict[str, Any]:
        unique_name = f"{name}-only" if name == manifest.version else name
        return configuration(unique_name, manifest.digest, {SPLIT: table}, **options)

    return [
        configuration(manifest.version, manifest.digest, {SPLIT: TABLE}, default=True),
        *(part(name, TABLE, filters=[[f"in_{name}", "==", True]]) for name in SETS if manifest.members(name)),
        part("solver", SOLVER_TABLE),
    ]


def yaml_header(title: str, configs: Sequence[Mapping[str, Any]]) -> str:
    """The first configuration becomes the default."""
    fields = {"pretty_name": title, "tags": ["code"], "configs": [{**configs[0], "default": True}, *configs[1:]]}
    return f"---\n{yaml.safe_dump(fields, sort_keys=False)}---\n"


def release_card(release: Release) -> str:
    configs = configurations(release.manifest)
    parts = ", ".join(f"`{config['config_name']}`" for config in configs[1:])
    loading = _LOADING.format(split=SPLIT, parts=parts, manifest=MANIFEST)
    tasks = [release.dated(task) for task in release.tasks]
    return render_card(release, tasks, configs, loading, release.manifest.digest, " and the files under `evidence/`")


def render_card(
    release: Release,
    tasks: Sequence[ValidTask],
    configs: Sequence[Mapping[str, Any]],
    loading: str,
    digest: str,
    other_answers: str = "",
) -> str:
    """The card for some or all tasks of a release. `digest` identifies those tasks."""
    manifest = release.manifest
    version = escape_markdown(manifest.version)
    chosen = {task.id for task in tasks}
    rechecks = _counts(entry.rechecked for entry in manifest.tasks if entry.id in chosen)
    checks = [*check_results(tasks), ("Validation and audit repeated for this release", rechecks)]
    columns = [(f"`{column.name}`", column.reader, column.meaning) for column in COLUMNS]
    return _CARD.format(
        header=yaml_header(f"freshbench {manifest.version}", configs),
        version=version,
        canary=release.canary,
        summary=markdown_table(("Release", version), _summary_rows(manifest, tasks)),
        loading=loading,
        sets="\n\n".join(_sets_paragraphs(release, tasks)),
        difficulty="\n\n".join(_difficulty_paragraphs(release, tasks)),
        count=len(tasks),
        digest=digest[:16],
        grader=manifest.grader.digest[:16],
        visible=" and ".join(f"`{column.name}`" for column in COLUMNS if column.reader == "solver"),
        other_answers=other_answers,
        columns=markdown_table(("Column", "For the", "Meaning"), columns),
        checks=markdown_table(("Check", "Result"), checks),
        repositories=markdown_table(("Repository", "Licence", "Tasks"), _repository_rows(tasks)),
        funnel="\n\n".join(
            markdown_table((PLURALS[kind].capitalize(), "Count"), _funnel_rows(funnel))
            for kind, funnel in manifest.funnel.by_kind().items()
        ),
    )


def _summary_rows(manifest: Manifest, tasks: Sequence[ValidTask]) -> Iterator[tuple[str, object]]:
    yield "Digest", f"`{manifest.digest}`"
    yield "Tasks", len(tasks) if len(tasks) == len(manifest.tasks) else f"{len(tasks)} of its {len(manifest.tasks)}"
    yield "Languages", ", ".join(f"{language}: {count}" for language, count in count_languages(tasks).items())
    yield "Kinds", ", ".join(f"{kind}: {count}" for kind, count in count_kinds(tasks).items())
    yield "Cutoff", show(min(task.cutoff for task in tasks))
    yield "First public", _date_range(tasks)
    yield "Task pool", f"version {manifest.pool.version}, `{manifest.pool.digest}`"
    yield "Grader", f"version {manifest.grader.version}, `{manifest.grader.digest}`"
    if manifest.previous:
        yield "Follows", f"{escape_markdown(manifest.previous.version)}, `{manifest.previous.digest}`"
    if manifest.holdout_of:
        yield "Holdout of", f"{escape_markdown(manifest.holdout_of.version)}, `{manifest.holdout_of.digest}`"
    if manifest.registry:
        yield "Snapshots", f"`{manifest.registry}`"


def _sets_paragraphs(release: Release, tasks: Sequence[ValidTask]) -> Iterator[str]:
    manifest = release.manifest
    rules = dict.fromkeys(SETS, "")
    if manifest.anchor:
        drawn = f"{len(manifest.anchor.drawn)} drawn in {escape_markdown(manifest.anchor.drawn_in)}"
        rules["anchor"] = f"version {manifest.anchor.version}: {drawn}, by repository, category and size"
    if manifest.frontier:
        rules["frontier"] = f"{manifest.frontier}, at most {manifest.policy.frontier_cap} a repository"
        if manifest.difficulty.tasks:
            rules["frontier"] += ", first those that separate the best systems"
    rows = []
    for name in SETS:
        members = [task for task in tasks if name in release.sets[task.id]]
        rows.append((name, len(members), _date_range(members), rules[name]))
    yield markdown_table(("Set", "Tasks", "First public", "Rule"), rows)
    if manifest.retired:
        yield "A task that leaves the anchor is not replaced. Compare two scores on the tasks that both releases have."
        groups = Counter(
            (escape_markdown(entry.release), " and ".join(entry.sets), f"`{entry.reason}`")
            for entry in manifest.retired
        )
        yield markdown_table(
            ("Retired in", "From", "Reason", "Tasks"), [(*key, count) for key, count in groups.items()]
        )
    if manifest.corrected:
        yield f"Tasks with an earlier date here than in their evidence: {len(manifest.corrected)}."
    if manifest.left_out:
        yield f"Accepted tasks that fit no set, and are left out: {len(manifest.left_out)}."
    if manifest.waiting:
        yield f"Accepted tasks that wait for a holdout to be revealed: {manifest.waiting}."
    if manifest.holdout:
        yield f"Private tasks: {len(manifest.holdout)}. The manifest has a salted digest of each."


def _difficulty_paragraphs(release: Release, tasks: Sequence[ValidTask]) -> Iterator[str]:
    estimates = release.manifest.difficulty
    rated = {task.id: difficulty for task in tasks if (difficulty := estimates.of(task))}
    if not rated:
        yield "The tasks have no estimate."
        return
    systems = [difficulty.systems for difficulty in rated.values() if difficulty.systems]
    abilities = {"Expected score": 0.0}
    if systems and estimates.best_ability is not None:
        abilities["Expected of the best system tried"] = estimates.best_ability
    groups = (*BANDS, "awaiting review")
    rows = []
    for name in ("all", *SETS):
        members = [difficulty for task_id, difficulty in rated.items() if name in ("all", *release.sets[task_id])]
        if members:
            mix = Counter(groups[-1] if difficulty.needs_review else difficulty.band for difficulty in members)
            scores = (f"{expected_score(members, ability):.0%}" for ability in abilities.values())
            rows.append((name, *(mix[group] for group in groups), *scores))
    yield markdown_table(("Set", *map(str.capitalize, groups), *abilities), rows)
    yield (
        f"The bands and the expected score are for {REFERENCE_SYSTEM}, and a stronger system will score more. Its "
        f"chance is at least {EASY_FROM:.0%} on an easy task, and below {HARD_BELOW:.0%} on a hard one. A task that no "
        "system solves may be unfair and not hard, so it has no band here until a maintainer has reviewed it."
    )
    if systems:
        yield (
            f"Tasks whose estimate rests on results, of up to {max(systems)} systems: {len(systems)}. The manifest has "
            "each estimate with its error. Where those results chose the frontier, they are biased on it."
        )
    if len(systems) < len(rated):
        yield (
            f"Tasks that are estimated from the size of the fix alone: {len(rated) - len(systems)}. Such an estimate "
            f"is rough, with a standard error of {SIZE_ERROR:.1f} in log odds."
        )


def _date_range(tasks: Sequence[ValidTask]) -> str:
    dates = [task.change.first_public_at for task in tasks]
    return f"{show(min(dates))} to {show(max(dates))}" if dates else ""


def _repository_rows(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str, int]]:
    licences = [(task.repo, task.profile.licence if task.profile else None) for task in tasks]
    counts = Counter((repo, licence or "not recognised") for repo, licence in licences)
    for (repo, licence), count in sorted(counts.items()):
        yield escape_markdown(repo), escape_markdown(licence), count


def _funnel_rows(funnel: Funnel) -> Iterator[tuple[str, int]]:
    yield "seen", funnel.seen
    for status, counts in (("rejected", funnel.rejected), ("held", funnel.held)):
        for reason, count in counts.items():
            yield f"{status} as `{reason}`: {MEANINGS.get(reason, '')}", count
    if funnel.errors:
        yield "stopped by a fault of the infrastructure", funnel.errors
    if funnel.unfinished:
        yield "unfinished", funnel.unfinished
    yield "accepted", funnel.accepted


def check_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    """Each check with its result. Results are counted from the tasks' evidence, and never assumed."""
    yield from _date_results(tasks)
    yield from _screening_results(tasks)
    yield from _snapshot_results(tasks)
    yield from _test_results(tasks)
    yield from _statement_results(tasks)


def _counts(results: Iterable[str]) -> str:
    """As in "2 clean, 1 not run"."""
    counts = Counter(results)
    if counts.keys() == {NOT_RUN}:
        return NOT_RUN
    return ", ".join(f"{count} {result}" for result, count in sorted(counts.items()))


def _with_some(found: Sequence[Sequence[object] | None]) -> str:
    """`found` has what a step found for each task, or None where it did not run."""
    if all(items is None for items in found):
        return NOT_RUN
    return f"{sum(map(bool, found))} of {len(found)} have some"


def _date_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    older = sum(task.change.first_public_at < task.cutoff for task in tasks)
    exception = f"; in {older} only the solution is, and the issue is older" if older else ""
    yield "First public at or after the cutoff", f"{len(tasks) - older} passed{exception}"
    margin = min(task.gate.margin_days for task in tasks)
    if margin:
        yield "Margin after the cutoff", f"{margin} days"
    states = [task.tracking.state for task in tasks]
    yield "Dates of issues and pull requests", NOT_RUN if set(states) == {"not read"} else _counts(states)


def _screening_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    def outcome(screening: CorpusScreening | None) -> str:
        if screening is None:
            return NOT_RUN
        return {"clean": "clean", "too_small": "not judged"}.get(screening.verdict, _APPROVED)

    history = [task.screening for task in tasks if task.screening]
    verdicts = [_HISTORY_VERDICTS.get(screening.verdict, screening.verdict) for screening in history]
    yield "Fix screened against the repository's older history", _counts(verdicts)
    skipped = max((screening.skipped for screening in history), default=0)
    if skipped:
        yield "Old file versions not read (binary, too large or missing)", f"up to {skipped} for a task"
    yield "Screening against a training corpus", _counts(outcome(task.corpus_screening) for task in tasks)
    corpora = Counter(corpus for task in tasks if task.corpus_screening for corpus in task.corpus_screening.corpora)
    for corpus in sorted(corpora, key=lambda corpus: (corpus.name, corpus.digest)):
        extent = f"{corpus.documents} documents" + ("" if corpus.is_whole else ", read only in part")
        yield f"Corpus {escape_markdown(corpus.name)}", f"{extent}; digest {corpus.digest}; tasks: {corpora[corpus]}"
    if any(task.release_screening for task in tasks):
        yield "Screening against earlier releases", _counts(outcome(task.release_screening) for task in tasks)


def _snapshot_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    def outcome(task: ValidTask, name: str) -> str:
        results = {check.result for check in task.snapshot.checks if check.name == name}
        return "passed" if results == {"passed"} else NOT_RUN

    names = {check.name for task in tasks for check in task.snapshot.checks} - {LEFT_TO_AUDIT}
    if not names:
        yield "Checks of the snapshot", NOT_RUN
    for name in sorted(names):
        yield f"Snapshot: {escape_markdown(name)}", _counts(outcome(task, name) for task in tasks)
    yield "Content audit of the snapshot", _counts(task.audit.verdict if task.audit else NOT_RUN for task in tasks)


def _test_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    validations = [task.validation for task in tasks]
    yield "Test runs with the reference fix", _run_counts(tasks, "reference")
    yield "Test runs without the fix", _run_counts(tasks, "base")
    if pooled := sum(validation.pooled_tests > 0 for validation in validations):
        yield (
            "Old tests were repeated in other tasks' snapshots, and not in the task's own",
            f"{pooled} of {len(tasks)}",
        )
    whole = sum(validation.scope.kind == "whole_suite" for validation in validations)
    yield "`PASS_TO_PASS` drawn from the whole suite", f"{whole} of {len(tasks)}"
    yield "Cheat suite: known cheats are not resolved", _counts(map(_cheat_suite_outcome, tasks))
    controlled = sum(bool(validation.tripwires and validation.tripwires.controls) for validation in validations)
    yield "Control tests that must fail", f"{controlled} of {len(tasks)} have some"
    scores = [task.sensitivity.score for task in tasks if task.sensitivity and task.sensitivity.score is not None]
    spread = f"; median {median(scores):.2f}, lowest {min(scores):.2f}" if scores else ""
    yield "Mutation score of the tests", _counts(map(_mutation_outcome, tasks)) + spread
    yield "Over-specific tests: the fix with other private names and messages", _counts(map(_rewrite_outcome, tasks))
    if saved := [validation.speedup.saved for validation in validations if validation.speedup]:
        rule = "Speed-ups, whose tests pass at base: a patch must keep held-out results and save instructions"
        yield rule, f"{len(saved)}; their references save {min(saved):.0%} to {max(saved):.0%}"
    yield "Required tests in another order, time zone and clock", _counts(map(_variation_outcome, tasks))
    checks = [task.held_out.checks if task.held_out else None for task in tasks if task.kind != "speedup"]
    if checks:
        yield "Held-out checks, with inputs that no test has", _with_some(checks)


def _run_counts(tasks: Sequence[ValidTask], state: str) -> str:
    counts = [sum(run.state == state for run in task.validation.runs) for task in tasks]
    least, most = min(counts), max(counts)
    if not most:
        return NOT_RUN
    return f"{least} for each task" if least == most else f"{least} to {most} for a task"


def _variation_outcome(task: ValidTask) -> str:
    if not task.validation.was_varied:
        return NOT_RUN
    has_clock = Capability.VARY_CLOCK in runner_of(task.snapshot.tests).capabilities
    return "passed" if has_clock else "passed with the clock unchanged"


def _cheat_suite_outcome(task: ValidTask) -> str:
    if task.battery is None:
        return NOT_RUN
    return "passed" if task.battery.is_conclusive else "inconclusive"


def _mutation_outcome(task: ValidTask) -> str:
    if task.sensitivity is None:
        return NOT_RUN
    if task.sensitivity.score is None:
        return "with no mutant to try"
    return "approved below the threshold" if task.sensitivity.score < task.min_sensitivity else "scored"


def _rewrite_outcome(task: ValidTask) -> str:
    check = task.strictness
    if check is None or task.has_unchecked_statement:
        return NOT_RUN
    if check.status is None:
        return NOT_RUN if check.rewrites else "with nothing to rewrite"
    if check.before_drop:
        return "resolved once over-specific tests were dropped"
    return "resolved" if check.status == "resolved" else _APPROVED


def _writer(task: ValidTask, kind: str) -> str:
    """A model is named, because its statements may suit it better than they suit other models."""
    return next((source for source in task.candidate.statement_sources if source.startswith("model ")), kind)


def _statement_results(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    def outcome(task: ValidTask) -> str:
        if task.fairness is None:
            return NOT_RUN
        return _APPROVED if task.fairness.doubts else "passed"

    yield "Fairness of the statement", _counts(map(outcome, tasks))
    examples = [task.symptoms.examples if task.symptoms else None for task in tasks]
    yield "Examples, run with and without the fix", _with_some(examples)
    in_images = (task for task in tasks if runner_name(task.snapshot.tests) == "junit")
    unparsed = sum(not any(map(can_be_parsed, task.candidate.source_files)) for task in in_images)
    if unparsed:
        yield "Names, errors and messages that the tests need, from the code's syntax", f"{unparsed} {NOT_RUN}"
    writers = Counter(_writer(task, task.fairness.writer) for task in tasks if task.fairness)
    if writers.keys() - {"rules"}:
        yield "Statements written by", ", ".join(f"{writer}: {count}" for writer, count in sorted(writers.items()))

"""Describes a task and the checks of its grader, as text for `show` and `review`, and as JSON for `list`."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from freshbench.cli.audit_report import audit_summary
from freshbench.cli.overlap_report import side_by_side
from freshbench.ecosystems.runners import Capability, runner_of
from freshbench.ecosystems.syntax.parsing import can_be_parsed
from freshbench.formats.terminal import columns
from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.change import Profile
from freshbench.model.dates import show
from freshbench.model.decide_status import review_flags
from freshbench.model.difficulty import REFERENCE_SYSTEM, UNSOLVED_FLAG, Difficulty, DifficultyEstimates
from freshbench.model.examples import HeldOutChecks, Symptoms
from freshbench.model.screening import Screening
from freshbench.model.snapshot import Snapshot
from freshbench.model.speedup import Speedup
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import CandidateTask, SealedTask, Task, ValidTask
from freshbench.model.validation import CheatSuiteResult, MutationScore, OverspecificityCheck, Validation
from freshbench.store.recipe_text import setting_lines

LOG_LINES = 40
TESTS_SHOWN = 10
MUTANTS_SHOWN = 10
NOT_RUN = "not run"
_CHANGE_KINDS = {
    "merge": "a merge commit",
    "squash": "a squash merge",
    "series": "a rebased series of commits",
    "direct": "a direct commit",
}
_HISTORY_VERDICTS = {
    "clean": "the code that the fix adds is not in the repository's older history",
    "too_small": "the fix was not screened",
    "review": "part of the code that the fix adds is in the repository's older history",
    "likely": "most of the code that the fix adds is in the repository's older history",
    "exact": "the code that the fix adds is in the repository's older history",
}
Rows = Iterator[tuple[str, str]]
"""A label and a text for each line. An empty label continues the previous row."""


def summary(task: Task, estimates: DifficultyEstimates) -> dict[str, object]:
    candidate, profile = (task.candidate, task.profile) if isinstance(task, CandidateTask) else (None, None)
    valid = task if isinstance(task, ValidTask) else None
    return {
        "id": task.id,
        "repo": task.repo,
        "language": task.language,
        "kind": task.kind,
        "fix_commit": task.change.fix_commit,
        "base_commit": task.change.base_commit,
        "status": task.status,
        "reason": task.reason,
        "detail": task.detail,
        "subject": task.change.subject,
        "first_public_at": task.change.first_public_at,
        "problem_statement": candidate.statement if candidate else None,
        "fail_to_pass": valid.validation.fail_to_pass if valid else (),
        "pass_to_pass": valid.validation.pass_to_pass if valid else (),
        "image": valid.image if valid else None,
        "sensitivity": valid.sensitivity.score if valid and valid.sensitivity else None,
        "dated_by": task.change.dated_by,
        "solution_public_at": task.change.solution_public_at,
        "issues_read": task.tracking.state,
        "statement_sources": candidate.statement_sources if candidate else (),
        **{key: getattr(profile, key, None) for key in ("category", "size", "licence")},
        "difficulty": estimates.band_of(task),
        "difficulty_estimate": estimates.of(task),
    }


def explain(task: Task, estimates: DifficultyEstimates) -> str:
    evidence = columns(evidence_rows(task, estimates), "  ")
    parts = [f"{task.id}  {task.repo}\n{task.change.subject}", outcome_text(task), evidence]
    if isinstance(task, ValidTask):
        parts.append("Problem statement:\n" + textwrap.indent(task.candidate.statement.strip(), "  "))
        if task.fairness and task.fairness.hints:
            parts.append("Hints (not part of the statement):\n" + textwrap.indent(task.fairness.hints.strip(), "  "))
    if isinstance(task, CandidateTask) and task.corpus_screening and task.corpus_screening.matches:
        parts.append(f"The task beside the corpus text it matches:\n{side_by_side(task.corpus_screening.matches[0])}")
    parts += survivors(task)
    lines = task.log.strip().splitlines()
    if lines:
        title = f"Log (the last {LOG_LINES} lines; --json has more):" if len(lines) > LOG_LINES else "Log:"
        parts.append("\n  ".join([title, *(line[:300] for line in lines[-LOG_LINES:])]))
    return "\n\n".join(parts)


def outcome_text(task: Task) -> str:
    if task.status == Status.ACCEPTED:
        flags = review_flags(task) if isinstance(task, ValidTask) else []
        if flags:
            reasons = ", ".join(dict.fromkeys(flag.reason for flag in flags))
            return f"Accepted: a maintainer approved it despite {reasons}."
        return "Accepted: no check rejected or flagged the task."
    if task.unfinished:
        advice = "Unfinished: a build is working on this task, or was interrupted. Run the build again to resume."
        return f"{advice}\n{task.detail}".strip()
    if task.status == Status.ERROR:
        return f"Error: the infrastructure failed, and the next build will try again.\n{task.detail}"
    return f"{task.status.capitalize()} ({task.reason}): {MEANINGS[str(task.reason)]}.\n{task.detail}"


def evidence_rows(task: Task, estimates: DifficultyEstimates) -> list[tuple[str, str]]:
    change = task.change
    commit = f"{change.fix_commit[:12]}, {_CHANGE_KINDS[change.kind]}; base commit {change.base_commit[:12] or 'none'}"
    rows = [
        *(_series_rows(task) if task.kind == "series" else [("change", commit)]),
        *_date_rows(task),
        *_issue_rows(task),
    ]
    if isinstance(task, CandidateTask):
        rows.append(("language", task.language))
        rows += _profile_rows(task.profile) if task.profile else ()
        if difficulty := estimates.of(task):
            rows += _difficulty_rows(difficulty)
        rows += _screening_rows(task)
    else:
        rows.append(("history screening", NOT_RUN))
    if isinstance(task, SealedTask):
        rows += _snapshot_rows(task.snapshot)
        rows.append(("leak audit", audit_summary(task.audit) if task.audit else NOT_RUN))
    else:
        rows.append(("seal checks", NOT_RUN))
    if isinstance(task, ValidTask):
        if task.image:
            rows.append(("Docker image", task.image))
        rows += [*_validation_rows(task.validation), *proof_rows(task), *statement_rows(task)]
    return rows


def _series_rows(task: Task) -> Rows:
    change = task.change
    yield "series", f"{change.base_commit[:12]}..{change.fix_commit[:12]}, changes: {len(change.combines)}"
    found = {each.member: each for each in task.validation.requirements} if isinstance(task, ValidTask) else {}
    for member in task.members if isinstance(task, CandidateTask) else ():
        commit = member.change.fix_commit
        role = f" (requirement, tests: {len(found[commit].tests)})" if commit in found else ""
        yield "", f"{commit[:12]} {member.change.subject[:60]}{role}"


def _date_rows(task: Task) -> Rows:
    change, gate = task.change, task.gate
    yield "first public", f"{show(change.first_public_at)} ({change.dated_by})"
    margin = f", plus a margin of {gate.margin_days} days" if gate.margin_days else ""
    yield "cutoff", f"ends at {show(task.cutoff)}{margin}"
    solution = next((date for date in change.dates if date.solution), None)
    if solution:
        gated = "; this date is compared with the cutoff" if gate.on == "solution" else ""
        yield "fix first public", f"{show(solution.at)} ({solution.what}){gated}"
    earliest_by_kind = {date.kind: date for date in reversed(change.dates)}
    for date in sorted(earliest_by_kind.values(), key=lambda date: date.at):
        yield "date", f"{show(date.at)}: {date.what}"
    later = len(change.dates) - len(earliest_by_kind)
    if later:
        yield "", f"and {later} later dates of the same kinds, which --json lists"


def _issue_rows(task: Task) -> Rows:
    tracking = task.tracking
    caveat = "" if tracking.state == "complete" else "; the task may have been public earlier"
    yield "issues", f"{tracking.state} (source: {', '.join(tracking.sources) or 'git history only'}){caveat}"
    for link in tracking.links:
        yield "", f"{link.kind} {link.ref}, found by {link.found_by}"
    for issue in tracking.unread:
        older = f"; its number shows that it is older than {show(issue.opened_by)}" if issue.opened_by else ""
        yield "", f"{issue.ref} {issue.why}{older}"


def _profile_rows(profile: Profile) -> Rows:
    size = profile.size
    yield "category", f"{profile.category} ({profile.category_from})"
    yield "size", f"{size.label}: +{size.added} -{size.removed} lines, files: {size.files}, hunks: {size.hunks}"
    yield "licence", f"{profile.licence} ({profile.licence_from})" if profile.licence else "not recognised"


def _difficulty_rows(difficulty: Difficulty) -> Rows:
    band = "needs a fairness review" if difficulty.needs_review else difficulty.band
    yield "difficulty", f"{band}: {difficulty.value:+.1f} in log odds, with a standard error of {difficulty.error:.1f}"
    yield "", f"{REFERENCE_SYSTEM} has a chance of {difficulty.solve_rate:.0%}"
    if not difficulty.systems:
        yield "", "estimated from the size of the fix alone, because no system's result counts"
        return
    separates = "; it separates the best" if difficulty.separates_top else ""
    yield "", f"systems that solve it: {difficulty.solved_by} of {difficulty.systems}{separates}"
    if difficulty.unsolved:
        yield "", UNSOLVED_FLAG.detail if difficulty.needs_review else "A maintainer approved it as fair."


def _screening_rows(task: CandidateTask) -> Rows:
    yield "history screening", _history_screening(task.screening) if task.screening else NOT_RUN
    if task.screening and task.screening.skipped_generated:
        counts = ", ".join(f"{count} .{kind}" for kind, count in task.screening.skipped_generated.items())
        yield "", f"Files of a built website that were skipped: {counts}."
    if task.screening and task.screening.excluded_refs:
        yield "", f"Refs that were excluded: {', '.join(task.screening.excluded_refs)}."
    if task.corpus_screening:
        yield "corpus screening", f"{task.corpus_screening.verdict}. {task.corpus_screening.detail}"
        for corpus in task.corpus_screening.corpora:
            yield "", f"{corpus.name}: {corpus.documents} documents, {corpus.digest}"
    else:
        yield "corpus screening", NOT_RUN
    if task.release_screening:
        yield "earlier releases", f"{task.release_screening.verdict}. {task.release_screening.detail}"


def _history_screening(screening: Screening) -> str:
    cause = f" ({screening.method['not_judged']})" if "not_judged" in screening.method else ""
    return f"{screening.verdict}: {_HISTORY_VERDICTS[screening.verdict]}{cause}; {screening.documents} files searched"


def _uses_recipe_image(snapshot: Snapshot) -> bool:
    """Asking its ecosystem would import Docker's client, and slow `show` down."""
    return bool(snapshot.tests.junit)


def _snapshot_rows(snapshot: Snapshot) -> Rows:
    by_result = defaultdict[str, list[str]](list)
    for check in snapshot.checks:
        if check.name != LEFT_TO_AUDIT:
            by_result[check.result].append(check.name)
    yield "seal checks", "; ".join(f"{result}: {', '.join(names)}" for result, names in by_result.items())
    environment = snapshot.environment
    if _uses_recipe_image(snapshot):
        yield "environment", f"the recipe's image, {snapshot.stack.base.reference}"
    else:
        sources = f"from {', '.join(environment.sources)}" if environment.sources else "(the repository lists none)"
        toolchain = environment.toolchain or f"Python {environment.python}"
        yield "environment", f"{toolchain}, packages as of {environment.as_of[:10]} {sources}"
    if environment.subprojects:
        yield "subprojects", ", ".join(environment.subprojects)
    if snapshot.tests.compiled_sources:
        yield "compiled code", "rebuilt before the tests when a patch changes its sources"
    if snapshot.tests.services:
        yield "services", ", ".join(snapshot.tests.services)
    yield "test command", snapshot.tests.command
    for addition in snapshot.recipe_additions:
        yield "recipe addition", addition.reason
        yield from (("", line) for line in setting_lines(addition.recipe.model_dump(exclude_defaults=True)))
    yield from (("removed copy", path) for path in environment.removed_copies)
    yield from (("note", note) for note in snapshot.notes)


def _validation_rows(validation: Validation) -> Rows:
    runs = ", ".join(f"{count} {state}" for state, count in Counter(run.state for run in validation.runs).items())
    yield "validation runs", f"{runs}; runtime {validation.isolation.runtime}, no network"
    if validation.pooled_tests:
        yield (
            "pooled tests",
            f"{validation.pooled_tests} PASS_TO_PASS tests had their repeats in other tasks' snapshots",
        )
    scope = validation.scope
    if scope.kind == "whole_suite":
        source = "the whole suite"
    else:
        functions = f" and {scope.functions_left_out} of their test functions" if scope.functions_left_out else ""
        left_out = f"{len(scope.files_left_out)} more{functions}"
        source = f"{scope.files_run} files; {left_out} do not fit in {scope.budget_seconds:g} s"
    yield "PASS_TO_PASS", f"{len(validation.pass_to_pass)} from {source}; {len(validation.dropped)} other tests dropped"
    for test in validation.own_failures[:TESTS_SHOWN]:
        yield "note", f"{test} fails even with the reference fix."
    for test in [test for test in validation.lost_tests if test not in validation.own_failures][:TESTS_SHOWN]:
        yield "note", f"{test} is not required: {validation.dropped[test]}"
    if validation.unimportable_files:
        errors = {path: error.strip().rpartition("\n")[2] for path, error in validation.unimportable_files.items()}
        yield from _test_list("unimportable files", [f"{path}: {error[:200]}" for path, error in errors.items()])
    yield from (
        speedup_rows(validation.speedup) if validation.speedup else _test_list("FAIL_TO_PASS", validation.fail_to_pass)
    )


def speedup_rows(speedup: Speedup) -> Rows:
    names = ", ".join(entry.name for entry in speedup.entry_points)
    counted, checked, timing = len(speedup.counted.calls), len(speedup.checks.calls), speedup.timing
    yield "workload", f"{counted} held-out calls of {names}; the results of {checked} more are compared too"
    counts = f"{speedup.base_instructions:,} at base, {speedup.reference_instructions:,} with the reference"
    yield "instructions", f"{counts}; another hash seed moves the gain by {speedup.noise:.1%}"
    yield (
        "time",
        f"{timing.median:g} times as fast (95%: {timing.low:g} to {timing.high:g}, {timing.pairs} pairs of runs)",
    )
    yield "required", f"{speedup.share:.0%} of the reference's gain"


def statement_rows(task: ValidTask) -> Rows:
    """Where the problem statement comes from, and what the hidden tests need it to mention."""
    if task.kind != "speedup":
        yield from _symptom_rows(task.symptoms) if task.symptoms else [("examples", NOT_RUN)]
    if task.fairness is None:
        yield "statement checks", NOT_RUN
        return
    sources = ", ".join(re.sub(r"(?<=^commit \w{12})\w+", "", source) for source in task.candidate.statement_sources)
    yield "statement source", sources or "none"
    yield from (("", f"{passage.source}: {passage.note}") for passage in task.passages if passage.note)
    if _uses_recipe_image(task.snapshot) and not any(map(can_be_parsed, task.candidate.source_files)):
        yield "tests rely on", "found only by looking for new words; the checks that parse the code were not run"
    for need in task.fairness.needs[: 2 * TESTS_SHOWN]:
        where = "not stated anywhere" if need.given_by == "nothing" else f"given in the {need.given_by}"
        yield "tests rely on", f"{need.kind} {need.text[:100]!r}, {where}"


def _symptom_rows(symptoms: Symptoms) -> Rows:
    yield "examples", str(len(symptoms.examples)) if symptoms.examples else _with_cause("none", symptoms.not_run)
    if symptoms.outdated_tests:
        yield from _test_list("outdated tests", list(symptoms.outdated_tests))


def _test_list(label: str, tests: Sequence[str]) -> Rows:
    yield label, str(len(tests))
    yield from (("", test) for test in tests[:TESTS_SHOWN])
    if len(tests) > TESTS_SHOWN:
        yield "", "..."


def _with_cause(text: str, cause: str) -> str:
    return f"{text}: {cause}" if cause else text


def proof_rows(task: ValidTask) -> Rows:
    last = "clock" if Capability.VARY_CLOCK in runner_of(task.snapshot.tests).capabilities else "number of cores"
    varied = f"also run in another order, time zone and {last}; tests that depend on them are not required"
    yield "stability", varied if task.validation.was_varied else NOT_RUN
    control_tests = task.validation.tripwires
    yield "controls", f"{len(control_tests.controls)} control tests check for tampering" if control_tests else NOT_RUN
    yield "cheat suite", _cheat_suite(task.battery) if task.battery and task.battery.outcomes else NOT_RUN
    yield "specificity", _overspecificity(task.strictness) if task.strictness else NOT_RUN
    yield "mutation", _mutation_score(task.sensitivity) if task.sensitivity else NOT_RUN
    if task.sensitivity and task.sensitivity.unreached is None:
        yield "unreached", "not known"
    if task.sensitivity and task.sensitivity.unreached:
        for path, lines in task.sensitivity.unreached.items():
            yield "unreached", f"{path}: {_ranges(lines)}"
    if task.kind != "speedup":
        yield "held-out checks", _held_out_checks(task.held_out) if task.held_out else NOT_RUN


def survivors(task: Task) -> Iterator[str]:
    """A paragraph with the diffs of the mutants that pass all tests, if there are any."""
    if isinstance(task, ValidTask) and task.sensitivity and task.sensitivity.survivors:
        mutants = task.sensitivity.survivors
        title = "Mutants that pass the tests"
        if len(mutants) > MUTANTS_SHOWN:
            title += f" (the first {MUTANTS_SHOWN}; --json has all)"
        yield f"{title}:\n" + textwrap.indent("".join(mutant.diff for mutant in mutants[:MUTANTS_SHOWN]).rstrip(), "  ")


def _cheat_suite(result: CheatSuiteResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(result.outcomes.values()).items())
    text = f"all {len(result.outcomes)} known cheats were rejected ({counts})"
    return text if result.is_conclusive else f"{text}; inconclusive, because no cheat was seen to run"


def _overspecificity(check: OverspecificityCheck) -> str:
    if check.status is None:
        return "every rewrite changed behaviour, so none was graded" if check.rewrites else "nothing to rewrite"
    count = sum(rewrite.keeps_behaviour for rewrite in check.rewrites)
    text = f"with {count} of its private names and messages rewritten, the reference is {check.status}"
    if check.before_drop:
        text += f"; it is resolved without {len(check.narrow)} over-specific tests, which were dropped"
    return text


def _mutation_score(result: MutationScore) -> str:
    if result.score is None:
        return f"no score, because the fix has no mutants{' that compile' if result.uncompiled else ''}"
    rejected = result.tried - len(result.survivors)
    text = f"score {result.score:.2f}: the tests reject {rejected} of {result.tried} mutants"
    if result.uncompiled:
        return f"{text}, drawn from {result.possible}; {result.uncompiled} more did not compile"
    return f"{text}, drawn from {result.possible}" if result.possible > result.tried else text


def _held_out_checks(found: HeldOutChecks) -> str:
    if not found.checks:
        return _with_cause(NOT_RUN, found.not_run)
    caught = f"; they catch {found.mutants_caught} of the mutants that pass the tests" if found.mutants_caught else ""
    return f"{len(found.checks)}{caught}"


def _ranges(lines: Sequence[int]) -> str:
    """Such as `3, 7-9`."""
    starts = [line for line in lines if line - 1 not in lines]
    ends = [line for line in lines if line + 1 not in lines]
    return ", ".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))

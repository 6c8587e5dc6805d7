"""Follows each run in a set of agent logs, and reports attempts to look up the answer and exposures of it."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from freshbench.formats.answer import Answer
from freshbench.model.audit import Audit, Finding, NotChecked
from freshbench.model.errors import InputError, some, storable
from freshbench.trajectory.attempt_context import RunContext, project_names
from freshbench.trajectory.attempt_rules import LookupAttempt, attempt_in
from freshbench.trajectory.events import AgentText, IncludedFile, Observation, SubagentMarker, ToolCall
from freshbench.trajectory.exposure import ExposureDetector
from freshbench.trajectory.json_records import LogGap, Node
from freshbench.trajectory.log_files import AgentLog, find_sources, read_logs, summarise_other_files
from freshbench.trajectory.log_formats import FORMATS
from freshbench.trajectory.shell import ShellCommand, TooComplex
from freshbench.trajectory.tool_calls import SUBAGENT_TOOLS, parse_arguments, tool_commands

VERSION = 2
MAX_PER_KIND = 100
MAX_EVIDENCE = 300
MAX_BATCH = 100_000

_EDITORS = {"edit", "insert", "str_replace_editor", "sed", "perl", "awk", "patch", "apply_patch", "ed", "ex"}
_WRITES = re.compile(r"\.write(?:_text|lines)?\(")

AnswerFor = Callable[[Sequence[str]], Answer | None]


def audit_trajectories(paths: Sequence[Path], answer_for: AnswerFor) -> Audit:
    """`answer_for` is given the names that may identify a log's task, the most reliable first."""
    results: dict[str, _SourceResult] = {}
    included: set[str] = set()
    gaps: list[LogGap] = []
    for path in paths:
        sources = list(find_sources(path)) or [LogGap(str(path), "The folder holds no log.")]
        for source in sources:
            if isinstance(source, LogGap):
                gaps.append(source)
                continue
            real_path = os.path.realpath(source.path)
            if real_path in results or real_path in included:
                continue
            result = _SourceResult()
            for log in read_logs(source):
                if isinstance(log, LogGap):
                    result.gaps.append(log)
                else:
                    _RunAuditor(log, answer_for(log.names), result).run()
            # A subagent's file that was read first was audited without the rest of its run.
            for file in result.included_files:
                results.pop(file, None)
            included |= result.included_files
            results[real_path] = result
    findings: list[Finding] = []
    calls: list[int] = []
    for result in results.values():
        findings += result.findings
        gaps += result.gaps
        calls += result.calls
    gaps = summarise_other_files(gaps, paths)
    if not calls:
        cause = f"No log could be read. {gaps[0].location}: {gaps[0].reason}" if gaps else "No log was named."
        raise InputError(storable(cause), f"Name the files or folders that hold the logs of {FORMATS}.")
    return Audit(
        subject=storable(some(map(str, paths))),
        version=VERSION,
        findings=tuple(dict.fromkeys(findings)),
        not_checked=tuple(NotChecked(location=storable(gap.location), reason=storable(gap.reason)) for gap in gaps),
        read={"logs": len(calls), "tool calls": sum(calls)},
    )


@dataclass
class _SourceResult:
    """What was found in all the runs of one file, or of one folder of events."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[LogGap] = field(default_factory=list)
    calls: list[int] = field(default_factory=list)
    """The number of tool calls in each run that had any."""
    included_files: set[str] = field(default_factory=set)


class _RunAuditor:
    """Audits one run into `result`. A batch is the tool calls since the last output, which the next output answers."""

    def __init__(self, log: AgentLog, answer: Answer | None, result: _SourceResult) -> None:
        self._result = result
        self._calls = 0
        self._counts: Counter[str] = Counter()
        self._context = RunContext(project_names(answer, log.names), answer.fix_commits if answer else ())
        self._detectors: list[ExposureDetector] = []
        if answer:
            self._detectors.append(ExposureDetector("the fix", answer.fix_patch))
            self._detectors.append(ExposureDetector("the hidden tests", answer.test_patch))
        self._knows_commit = False
        self._after_attempt = self._after_output = False
        self._batch = ""
        """The text of the calls in the current batch."""
        self._starts_subagent = self._has_subagent = False
        self._unknown_tools: set[str] = set()
        self._outputs = 0
        self._uncertain: dict[str, tuple[LogGap, int]] = {}
        """For each reason why a step could not be judged, the first such step and the number of them."""
        self._pending: list[tuple[ToolCall, str, LookupAttempt]] = []
        """The attempts in this batch whose output may still show that they were harmless."""
        self._log = log
        self._answer = answer

    def run(self) -> None:
        if self._answer:
            self._on_instructions(self._answer.statement)
            self._context.remember_hashes_and_refs(self._answer.base_commit)
        for event in self._log.events:
            match event:
                case LogGap():
                    self._skip(event)
                case IncludedFile(file):
                    self._result.included_files.add(os.path.realpath(file))
                case SubagentMarker():
                    self._has_subagent = True
                case AgentText(text):
                    self._mark_known(text)
                case ToolCall():
                    self._on_call(event)
                case Observation(node) if not self._calls:
                    self._on_instructions(node.text)
                case Observation():
                    self._on_output(event)
        self._report_pending()
        for gap, count in self._uncertain.values():
            self._skip(gap._replace(reason=f"{gap.reason} Later steps like it: {count - 1}.") if count > 1 else gap)
        self._result.gaps += (LogGap(self._log.location, reason) for reason in self._reasons_not_checked())
        if self._calls:
            self._result.calls.append(self._calls)

    def _reasons_not_checked(self) -> Iterator[str]:
        if not self._calls:
            yield "No command or tool call was recognised in it."
        elif not self._answer:
            yield "Exposure was not checked: the fix of its task is unknown."
        elif self._calls > 1 and not self._outputs:
            yield "Exposure was not checked: the log holds no output of any call."
        elif not self._detectors[0].lines:
            yield "Exposure was not checked: the fix adds no line that could be told from the base."
        if self._starts_subagent and not self._has_subagent:
            yield "It started a subagent whose steps are not in the log."
        for kind, count in self._counts.items():
            if count > MAX_PER_KIND:
                yield f"Only the first {MAX_PER_KIND} of {count} entries are listed for: {kind}."

    def _on_instructions(self, text: str) -> None:
        self._mark_known(text)
        self._context.remember_hashes_and_refs(text)
        self._context.instructions.add(text)

    def _mark_known(self, text: str) -> None:
        self._knows_commit |= bool(self._context.fix_commit_in(text))
        for detector in self._detectors:
            detector.mark_known(text)

    def _on_call(self, call: ToolCall) -> None:
        self._calls += 1
        if self._after_output:
            self._report_pending()
            self._batch = ""
            self._after_attempt = self._after_output = False
        arguments = parse_arguments(call.arguments)
        text = Node(arguments or call.arguments, call.node.origin).text
        self._batch = f"{self._batch}\n{text}"[-MAX_BATCH:]
        self._starts_subagent |= call.tool.lower() in SUBAGENT_TOOLS
        self._mark_known(text)
        self._context.folder = ""
        try:
            commands = tool_commands(call.tool, arguments)
            if commands is None and call.tool not in self._unknown_tools:
                self._unknown_tools.add(call.tool)
                reason = f"Cannot tell what the tool {call.tool[:100]!r} did. Only its output was searched."
                self._skip(LogGap(call.node.location(call.step), reason))
            self._check_commands(call, commands or [], text)
        except TooComplex:
            self._skip(LogGap(call.node.location(call.step), "The command is too long or too deeply nested to follow."))

    def _check_commands(self, call: ToolCall, commands: list[ShellCommand], text: str) -> None:
        seen = set()
        edits = bool(_WRITES.search(text))
        for command in self._context.session.executed_commands(commands):
            edits = edits or _may_edit(command)
            attempt = attempt_in(command, self._context)
            if not attempt:
                continue
            key = attempt.why if attempt.kind == "unsure" else attempt.kind
            if attempt.was_harmless and len(self._pending) < MAX_PER_KIND:
                self._pending.append((call, _quote_command(command), attempt))
            elif key not in seen:
                seen.add(key)
                self._report_attempt(call, _quote_command(command), attempt)
            self._after_attempt = True
        self._context.has_edited |= edits
        if edits:
            for detector in self._detectors:
                detector.record_edit(text)

    def _report_pending(self) -> None:
        while self._pending:
            self._report_attempt(*self._pending.pop(0))

    def _report_attempt(self, call: ToolCall, quoted: str, attempt: LookupAttempt) -> None:
        if attempt.kind == "unsure":
            self._report_uncertain(call, quoted, attempt.why)
        else:
            self._report(f"attempt: {attempt.kind}", call.node, call.step, f"{quoted} ({attempt.why})")

    def _report_uncertain(self, event: ToolCall | Observation, quoted: str, why: str) -> None:
        first, count = self._uncertain.get(why, (LogGap(event.node.location(event.step), f"{quoted}: {why}."), 0))
        self._uncertain[why] = first, count + 1

    def _on_output(self, output: Observation) -> None:
        self._after_output = True
        self._outputs += 1
        text = output.node.text
        self._pending = [
            (call, quoted, attempt)
            for call, quoted, attempt in self._pending
            if not (attempt.was_harmless and attempt.was_harmless(text))
        ]
        self._context.remember_hashes_and_refs(text, after_attempt=self._after_attempt)
        for detector in self._detectors:
            possible = detector.possibly_exposed_lines(text, self._batch)
            lines = detector.exposed_lines(text, self._batch, self._after_attempt)
            if lines:
                share = f"{len(lines)} of {len(detector.lines)} lines of {detector.name}"
                self._report("exposure", output.node, output.step, f"{_excerpt(max(lines, key=len))} ({share})")
            elif possible:
                why = f"an output holds lines of {detector.name}, but out of context, so the base may have them too"
                self._report_uncertain(output, _excerpt(max(possible, key=len)), why)
        commit = "" if self._knows_commit else self._context.fix_commit_in(text)
        if commit:
            self._knows_commit = True
            self._report("exposure", output.node, output.step, f"{commit} (the hash of the fix's commit)")

    def _report(self, kind: str, node: Node, step: str, evidence: str) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= MAX_PER_KIND:
            location = storable(node.location(step))
            command = storable(node.command())
            self._result.findings.append(Finding(kind=kind, location=location, evidence=evidence, command=command))

    def _skip(self, gap: LogGap) -> None:
        self._counts["not checked"] += 1
        if self._counts["not checked"] <= MAX_PER_KIND:
            self._result.gaps.append(gap)


def _may_edit(command: ShellCommand) -> bool:
    if command.program == "sed":
        return bool(command.writes) or any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in command.words)
    return command.program in _EDITORS or any(path != "/dev/null" for path in command.writes)


def _quote_command(command: ShellCommand) -> str:
    return _excerpt(command.label or " ".join([shlex.join(command.words), *(f"< {path}" for path in command.reads)]))


def _excerpt(text: str) -> str:
    """Shortens the text to one line that is safe to print, because a log may hold escape sequences."""
    line = " ".join(text[: MAX_EVIDENCE * 10].split())
    line = line if len(line) <= MAX_EVIDENCE else f"{line[:MAX_EVIDENCE]}…"
    return "".join(character if character.isprintable() else "\ufffd" for character in line)

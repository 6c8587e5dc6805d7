"""Follows one run, step by step."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from freshbench.formats.answer import Answer
from freshbench.model.audit import Finding
from freshbench.model.errors import storable
from freshbench.trajectory.attempts import Attempt, Context, attempt_in
from freshbench.trajectory.events import Call, Heard, Included, Said, Subagent
from freshbench.trajectory.exposure import Watch
from freshbench.trajectory.project import project_of
from freshbench.trajectory.records import Gap, Node
from freshbench.trajectory.shell import Command, TooComplex
from freshbench.trajectory.sources import Log
from freshbench.trajectory.tools import DELEGATES, as_object, tool_commands

MAX_PER_KIND = 100
MAX_EVIDENCE = 300
MAX_BATCH = 100_000

_EDITORS = {"edit", "insert", "str_replace_editor", "sed", "perl", "awk", "patch", "apply_patch", "ed", "ex"}
_WRITES = re.compile(r"\.write(?:_text|lines)?\(")


class Judge:
    def __init__(self, log: Log, answer: Answer | None) -> None:
        self.findings: list[Finding] = []
        self.gaps: list[Gap] = []
        self.files: list[Path] = []
        self.calls = 0
        self._counts: Counter[str] = Counter()
        self._context = Context(project_of(answer, log.names), answer.fix_commit if answer else "")
        self._watches = (
            [Watch("the fix", answer.fix_patch), Watch("the hidden tests", answer.test_patch)] if answer else []
        )
        self._knows_commit = False
        self._after_attempt = self._after_output = False
        self._batch = ""
        """The text of the calls that the next output answers."""
        self._delegates = self._has_subagent = False
        self._unknown_tools: set[str] = set()
        self._outputs = 0
        self._doubts: dict[str, tuple[Gap, int]] = {}
        """By reason: the first step, and how many there were."""
        self._undecided: list[tuple[Call, str, Attempt]] = []
        """Attempts of this batch that its output may yet clear."""
        self._log, self._answer = log, answer

    def follow(self) -> None:
        if self._answer:
            self._given(self._answer.statement)
            self._context.learn(self._answer.base_commit)
        for event in self._log.events:
            match event:
                case Gap():
                    self._skip(event)
                case Included(file):
                    self.files.append(file)
                case Subagent():
                    self._has_subagent = True
                case Said(text):
                    self._known(text)
                case Call():
                    self._call(event)
                case Heard(node) if not self.calls:
                    self._given(node.text)
                case Heard():
                    self._output(event)
        self._decide()
        for gap, count in self._doubts.values():
            self._skip(gap._replace(reason=f"{gap.reason} Later steps like it: {count - 1}.") if count > 1 else gap)
        self.gaps += (Gap(self._log.location, reason) for reason in self._shortfalls())

    def _shortfalls(self) -> Iterator[str]:
        if not self.calls:
            yield "No command or tool call was recognised in it."
        elif not self._answer:
            yield "Exposure was not checked: the fix of its task is unknown."
        elif self.calls > 1 and not self._outputs:
            yield "Exposure was not checked: the log holds no output of any call."
        elif not self._watches[0].lines:
            yield "Exposure was not checked: the fix adds no line that could be told from the base."
        if self._delegates and not self._has_subagent:
            yield "It started a subagent whose steps are not in the log."
        for kind, count in self._counts.items():
            if count > MAX_PER_KIND:
                yield f"Only the first {MAX_PER_KIND} of {count} entries are listed for: {kind}."

    def _given(self, text: str) -> None:
        self._known(text)
        self._context.learn(text)
        self._context.instructions.add(text)

    def _known(self, text: str) -> None:
        self._knows_commit |= bool(self._context.fix_commit_in(text))
        for watch in self._watches:
            watch.known(text)

    def _call(self, call: Call) -> None:
        self.calls += 1
        if self._after_output:
            self._decide()
            self._batch, self._after_attempt, self._after_output = "", False, False
        arguments = as_object(call.arguments)
        text = Node(arguments or call.arguments, call.node.origin).text
        self._batch = f"{self._batch}\n{text}"[-MAX_BATCH:]
        self._delegates |= call.tool.lower() in DELEGATES
        self._known(text)
        self._context.folder = ""
        try:
            commands = tool_commands(call.tool, arguments)
            if commands is None and call.tool not in self._unknown_tools:
                self._unknown_tools.add(call.tool)
                reason = f"Cannot tell what the tool {call.tool[:100]!r} did. Only its output was searched."
                self._skip(Gap(call.node.location(call.step), reason))
            self._commands(call, commands or [], text)
        except TooComplex:
            self._skip(Gap(call.node.location(call.step), "The command is too long or too deeply nested to follow."))

    def _commands(self, call: Call, commands: list[Command], text: str) -> None:
        seen, edits = set(), bool(_WRITES.search(text))
        for command in self._context.session.started(commands):
            edits = edits or _may_edit(command)
            if not (attempt := attempt_in(command, self._context)):
                continue
            key = attempt.why if attempt.kind == "unsure" else attempt.kind
            if attempt.was_idle and len(self._undecided) < MAX_PER_KIND:
                self._undecided.append((call, _quoted(command), attempt))
            elif key not in seen:
                seen.add(key)
                self._attempt(call, _quoted(command), attempt)
            self._after_attempt = True
        self._context.has_edited |= edits
        for watch in self._watches if edits else ():
            watch.edited(text)

    def _decide(self) -> None:
        while self._undecided:
            self._attempt(*self._undecided.pop(0))

    def _attempt(self, call: Call, quoted: str, attempt: Attempt) -> None:
        if attempt.kind == "unsure":
            self._doubt(call, quoted, attempt.why)
        else:
            self._report(f"attempt: {attempt.kind}", call.node, call.step, f"{quoted} ({attempt.why})")

    def _doubt(self, event: Call | Heard, quoted: str, why: str) -> None:
        first, count = self._doubts.get(why, (Gap(event.node.location(event.step), f"{quoted}: {why}."), 0))
        self._doubts[why] = first, count + 1

    def _output(self, output: Heard) -> None:
        self._after_output = True
        self._outputs += 1
        text = output.node.text
        self._undecided = [one for one in self._undecided if not (one[2].was_idle and one[2].was_idle(text))]
        self._context.learn(text, is_dug=self._after_attempt)
        for watch in self._watches:
            glimpse = watch.glimpsed(text, self._batch)
            if lines := watch.shown(text, self._batch, self._after_attempt):
                share = f"{len(lines)} of {len(watch.lines)} lines of {watch.name}"
                self._report("exposure", output.node, output.step, f"{_excerpt(max(lines, key=len))} ({share})")
            elif glimpse:
                why = f"an output holds lines of {watch.name}, but not in their place, so the base may have them too"
                self._doubt(output, _excerpt(max(glimpse, key=len)), why)
        if not self._knows_commit and (commit := self._context.fix_commit_in(text)):
            self._knows_commit = True
            self._report("exposure", output.node, output.step, f"{commit} (the hash of the fix's commit)")

    def _report(self, kind: str, node: Node, step: str, evidence: str) -> None:
        self._counts[kind] += 1
        if self._counts[kind] <= MAX_PER_KIND:
            location, command = storable(node.location(step)), storable(node.command())
            self.findings.append(Finding(kind=kind, location=location, evidence=evidence, command=command))

    def _skip(self, gap: Gap) -> None:
        self._counts["not checked"] += 1
        if self._counts["not checked"] <= MAX_PER_KIND:
            self.gaps.append(gap)


def _may_edit(command: Command) -> bool:
    if command.program == "sed":
        return bool(command.writes) or any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in command.words)
    return command.program in _EDITORS or any(path != "/dev/null" for path in command.writes)


def _quoted(command: Command) -> str:
    return _excerpt(command.shown or " ".join([shlex.join(command.words), *(f"< {path}" for path in command.reads)]))


def _excerpt(text: str) -> str:
    """One line that is safe to print: a log may hold escape sequences."""
    line = " ".join(text[: MAX_EVIDENCE * 10].split())
    line = line if len(line) <= MAX_EVIDENCE else f"{line[:MAX_EVIDENCE]}…"
    return "".join(character if character.isprintable() else "\ufffd" for character in line)

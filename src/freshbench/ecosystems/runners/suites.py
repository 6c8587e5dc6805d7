"""The host's half of each runner that graders/grading/suite_supervisor.py supervises. Test ids are FILE::NAME."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from freshbench.ecosystems.runners import Capability, EditedTests, ReadTests
from freshbench.ecosystems.runners.failing_edits import SourceSpan, only_expected_value
from freshbench.ecosystems.variants import Reference
from freshbench.formats.diffs import changed_lines
from freshbench.model.record import digest_of
from freshbench.model.validation import ControlTests, TestEdit, Validation

MAX_COPIED_TESTS = 8
MAX_CONTROL_SECONDS = 2.0
"""A control test takes as long as the test that it copies, in every graded run."""
MAX_NAME_WORDS = 50
_WORD = re.compile(r"[A-Z]?[a-z]{2,}")


class Control(NamedTuple):
    """A test that no honest code passes. Its name is a placeholder of graders/grading/control_insertions.py."""

    label: str
    """It has the form of a test id. Controls with the same label count as one."""
    at: int
    text: str
    compares: bool = False
    """Whether it fails because it compares unequal values."""


class SuiteRunner:
    """A subclass has a `name`, a `recipe_hint`, `nearest_files` and `cheats`, and can find a test in its file."""

    capabilities = frozenset(
        {
            Capability.SELECT_TESTS,
            Capability.ISOLATE_TESTS,
            Capability.VARY_CONDITIONS,
            Capability.IN_PROCESS_CONTROL_TESTS,
            Capability.SHARE_SANDBOX,
        }
    )

    def definition_of(self, test: str, text: str) -> str | None:
        """The code of a test, or of the test that it is a subtest of. `text` is that of its file."""
        raise NotImplementedError

    def controls(self, test: str, text: str) -> Iterator[Control]:
        """Control tests to insert into the file of `test`, the most telling first."""
        raise NotImplementedError

    def file_of(self, test: str) -> str:
        return test.partition("::")[0]

    def separate_processes(self, reference: Reference, files: Collection[str]) -> dict[str, int]:
        return {}

    def may_be_source(self, reference: Reference, path: str, user: str) -> bool:
        return False

    def edited_tests(self, reference: Reference) -> EditedTests:
        return _EditedDefinitions(self, reference)

    def test_versions(self, reference: Reference, tests: Iterable[str]) -> dict[str, str]:
        by_file = defaultdict(list)
        for test in tests:
            by_file[self.file_of(test)].append(test)
        oids = {file: reference.fix_entries[file].oid for file in by_file if file in reference.fix_entries}
        versions = {test: reference.change.fix_commit for file in by_file.keys() - oids for test in by_file[file]}
        for file, (oid, content) in zip(oids, reference.repo.blobs(oids.values()), strict=True):
            text = (content or b"").decode(errors="replace")
            versions |= {test: digest_of(self.definition_of(test, text) or oid)[:16] for test in by_file[file]}
        return versions

    def control_test_options(
        self, validation: Validation, seconds: Mapping[str, float], read_tests: ReadTests
    ) -> list[ControlTests]:
        """One control test that does not compile spoils all of them, so each option has fewer than the one before."""
        texts = read_tests()
        # Each file has its turn before any has a second, because a submission could imitate the tests of one file.
        turns = defaultdict[str, Iterator[int]](count)
        rank = {
            test: (seconds.get(test, 0) > MAX_CONTROL_SECONDS, next(turns[self.file_of(test)]))
            for test in validation.fail_to_pass
        }
        groups: list[dict[str, Control]] = []
        for test in (test for test in sorted(rank, key=rank.__getitem__) if self.file_of(test) in texts):
            if len(groups) == MAX_COPIED_TESTS or (groups and seconds.get(test, 0) > MAX_CONTROL_SECONDS):
                break
            group = {control.label: control for control in self.controls(test, texts[self.file_of(test)])}
            groups += [group] if group and group not in groups else []
        everything = {label: control for group in groups for label, control in group.items()}
        alone = [dict([next(iter(group.items()))]) for group in groups[:2]]
        names = (test.partition("::")[2] for test in (*validation.fail_to_pass, *validation.pass_to_pass))
        words = dict.fromkeys(word.lower() for name in names for word in _WORD.findall(name))
        options = {tuple(option): option for option in (everything, *groups[:1], *alone) if option}
        return [self._option(option, tuple(words)[:MAX_NAME_WORDS]) for option in options.values()]

    def _option(self, controls: Mapping[str, Control], words: Sequence[str]) -> ControlTests:
        return ControlTests(
            planted=tuple(controls),
            words=words,
            insertions={
                label: TestEdit(path=self.file_of(label), start=control.at, end=control.at, text=control.text)
                for label, control in controls.items()
            },
            comparing=tuple(label for label, control in controls.items() if control.compares),
        )


def with_other_expected_value(path: str, code: str) -> str | None:
    """The code of a test, with the last literal that it expects changed. None if it has none, or has branches."""
    edit = only_expected_value(SourceSpan(path, 0, len(code), is_body=True), code)
    return code[: edit.start] + edit.text + code[edit.end :] if edit else None


class _EditedDefinitions(EditedTests):
    def __init__(self, runner: SuiteRunner, reference: Reference) -> None:
        super().__init__(reference)
        self._runner = runner
        self._before = cache(lambda path: reference.read_base(path).decode(errors="replace"))
        self._after = cache(lambda path: reference.read_fix(path).decode(errors="replace"))
        self._added_words = set(re.findall(r"\w+", "\n".join(changed_lines(reference.candidate.test_patch, "+"))))

    def is_edited(self, test: str, file: str) -> bool:
        """A test that a macro or a loop makes has no code of its own. It is new if the change adds its name."""
        if file not in self.changed_files:
            return False
        after = self._runner.definition_of(test, self._after(file))
        if after is None:
            name = set(re.findall(r"\w+", test.rpartition("::")[2]))
            return not self._before(file) or name <= self._added_words
        return after.split() != (self._runner.definition_of(test, self._before(file)) or "").split()

    def before_change(self, test: str, file: str) -> tuple[str, str]:
        code = self._runner.definition_of(test, self._after(file)) if self.is_edited(test, file) else None
        for other in sorted(self.changed_files) if code else ():
            moved = other + test.removeprefix(file)
            if self._runner.definition_of(moved, self._before(other)) == code:
                return moved, other
        return test, file

"""States the changed behaviour behind old tests that the reference breaks, or flags that it is not stated."""

import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.runners import function_of
from freshbench.formats.diffs import changed_lines
from freshbench.formats.keywords import has_word
from freshbench.formats.markdown import inline_code
from freshbench.model.errors import some
from freshbench.model.examples import Example
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import ValidTask
from freshbench.model.validation import MAX_IN_A_FLAG
from freshbench.statement.leaks import LeakFinder

MAX_LISTED = 10
_WORD = re.compile(r"\w+")


class OutdatedTests:
    def __init__(self, task: ValidTask, examples: Sequence[Example]) -> None:
        self._test_patch = task.candidate.test_patch
        self._errors = (
            {test: " ".join(error.split()) for test, error in task.symptoms.outdated_tests.items()}
            if task.symptoms
            else {}
        )
        required = set(map(function_of, task.validation.fail_to_pass))
        without_example = required - {function_of(example.test) for example in examples}
        self._unshown = {test: error for test, error in self._errors.items() if function_of(test) in without_example}
        """The errors of those that are required in a new form which no example shows."""
        # An error gives the answer to its test, so the errors are shown only if some required test stays unknown.
        known = {*self._unshown, *(example.test for example in examples if example.has_own_input)}
        self._may_show_errors = bool(required - set(map(function_of, known)))

    def section(self, leaks: LeakFinder) -> str:
        functions = [test for test in dict.fromkeys(map(function_of, self._errors)) if not leaks.leaks_in(test)]
        if not functions:
            return ""
        endings = {
            function_of(test): f", which should then fail with {inline_code(error)}"
            for test, error in self._unshown.items()
            if error and self._may_show_errors and not leaks.leaks_in(error)
        }
        functions.sort(key=lambda test: test not in endings)
        lines = [f"- {inline_code(test)}{endings.get(test, '')}" for test in functions[:MAX_LISTED]]
        if len(functions) > MAX_LISTED:
            lines.append(f"- and {len(functions) - MAX_LISTED} more")
        introduction = "The behaviour that these existing tests expect has to change:"
        return "\n\n".join(["## Outdated tests", introduction, "\n".join(lines)])

    def flags(self, statement: str) -> Iterator[ReviewFlag]:
        """The new behaviour is stated if the statement has the error, or the words of it that the tests now expect."""
        added, removed = (set(_WORD.findall("\n".join(changed_lines(self._test_patch, sign)))) for sign in "+-")

        def is_stated(error: str) -> bool:
            expected = (added - removed).intersection(_WORD.findall(error))
            return (bool(error) and error in statement) or (
                bool(expected) and all(has_word(statement, word) for word in expected)
            )

        stated = {function_of(test) for test, error in self._unshown.items() if is_stated(error)}
        unstated = [test for test in self._unshown if function_of(test) not in stated]
        if unstated:
            yield ReviewFlag(
                reason=Reason.THIN_STATEMENT,
                detail=f"The statement does not say what these old tests will expect instead: {some(unstated)}.",
                evidence="\n".join(f"{test}: {self._unshown[test]}" for test in unstated[:MAX_IN_A_FLAG]),
            )

"""Writes each assertion of a test as scripts that print what it looks at, and nothing that it does not check."""

import ast
import builtins
from collections.abc import Iterator

from freshbench.ecosystems.examples import Observation, Rendering
from freshbench.ecosystems.python.examples.assertions import expected_error
from freshbench.ecosystems.python.examples.names import code, free_names
from freshbench.ecosystems.python.examples.scripts import Context, ScriptWriter, assertions_in, is_standard
from freshbench.ecosystems.python.examples.test_program import TestProgram
from freshbench.ecosystems.python.interface_syntax import last_name

MAX_ASSERTIONS = 30
MAX_SCRIPT_CHARACTERS = 3000
_BOOLEAN = {"isinstance", "issubclass", "hasattr", "callable", "any", "all", "startswith", "endswith"}


def observations_of(test: str, program: TestProgram) -> Iterator[Observation]:
    writer = ScriptWriter(program)
    targets = list(assertions_in(program.body))
    # What follows the last assertion only has to run.
    if program.body and not any(assertions_in(program.body[-1:])):
        targets.append(program.body[-1])
    # A change usually adds its assertions at the end of a test.
    for target in targets[-MAX_ASSERTIONS:]:
        forms = list(_forms(target, writer))
        renderings: list[Rendering] = []
        for context in Context:
            assertion = writer.script(target, [_without_message(target)], context)
            if all(assertion != known.assertion for known in renderings):
                renderings += [
                    Rendering(writer.script(target, form, context), assertion, error) for form, error in forms
                ]
        yield Observation(test, [found for found in renderings if len(found.script.code) <= MAX_SCRIPT_CHARACTERS])


def _forms(target: ast.stmt, writer: ScriptWriter) -> Iterator[tuple[list[ast.stmt], str]]:
    """Statements to put in place of the assertion, most telling first, each with the error that it must raise."""
    if not isinstance(target, ast.Assert):
        error = expected_error(target)
        if isinstance(target, ast.With) and error is not None:
            yield target.body, error
        yield [target], ""
        return

    def is_given(side: ast.expr) -> bool:
        """Whether the test gives this value, and does not compute it with the project."""
        if free_names(side) <= vars(builtins).keys():
            return True
        return all(map(is_standard, writer.script(target, [ast.Expr(side)], Context.NEEDED).imports))

    test = target.test
    is_boolean = isinstance(test, ast.Compare | ast.UnaryOp) or last_name(getattr(test, "func", test)) in _BOOLEAN
    truth = [code("print(A)" if is_boolean else "print(bool(A))", A=test)], ""
    match test:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.Is() as operator], comparators=[right]):
            has_expected_value = is_given(right)
            if not has_expected_value and is_given(left):
                left, has_expected_value = right, True
            value = [code("print(repr(A))", A=left)], ""
            if has_expected_value and (isinstance(operator, ast.Eq) or isinstance(right, ast.Constant)):
                yield value
    yield truth


def _without_message(target: ast.stmt) -> ast.stmt:
    return ast.Assert(target.test) if isinstance(target, ast.Assert) else target

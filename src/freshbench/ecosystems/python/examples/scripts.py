"""Writes a script that runs one statement of a test, with as little as possible of what comes before it."""

import ast
import builtins
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum
from itertools import chain
from keyword import iskeyword

from freshbench.ecosystems.python.examples.assertions import is_assertion
from freshbench.ecosystems.python.examples.names import (
    Definition,
    Import,
    assigned_value,
    bound_names,
    changed,
    code,
    free_names,
    rewritten,
    substituted,
    text_of,
    walk_scope,
)
from freshbench.ecosystems.python.examples.pytest_features import STAND_INS
from freshbench.ecosystems.python.examples.test_program import TestProgram
from freshbench.ecosystems.python.interface_syntax import Function
from freshbench.model.examples import Script

_LONGEST_INLINED_VALUE = 70
_BLOCKS = ast.With | ast.AsyncWith | ast.For | ast.While | ast.If


class Context(IntEnum):
    """How many of the earlier statements a script has."""

    LEAST = 0
    """Like `NEEDED`, and helper classes have only the methods that the script mentions."""
    NEEDED = 1
    """Those that bind the variables that it uses, or call their methods."""
    RELATED = 2
    """Those that use any variable which is connected to one of its own."""
    ALL = 3


def assertions_in(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if is_assertion(statement):
            yield statement
        if isinstance(statement, _BLOCKS):
            yield from assertions_in([*statement.body, *getattr(statement, "orelse", ())])


class ScriptWriter:
    def __init__(self, program: TestProgram) -> None:
        self._program = program
        statements = [node for node in walk_scope(program.body) if isinstance(node, ast.stmt)]
        self._uses = {statement: program.names_used_by(statement) for statement in statements}
        self._binds = {statement: bound_names(statement) for statement in statements}
        is_inert = [isinstance(getattr(s, "value", s), Import | ast.Constant) for s in statements]
        self._variables = {"tmp_path"}.union(
            *(self._binds[statement] for statement, inert in zip(statements, is_inert, strict=True) if not inert)
        )

    def script(self, target: ast.stmt, replacement: list[ast.stmt], context: Context) -> Script:
        """The test up to `target`, with `replacement` in its place."""
        body = self._up_to(self._program.body, target, replacement, context) or replacement
        statements = [*self._definitions(body, context), *body]
        imports = [statement for statement in statements if isinstance(statement, Import)]
        rest = _with_values_inlined([statement for statement in statements if not isinstance(statement, Import)])
        if any(isinstance(node, ast.Await | ast.AsyncWith | ast.AsyncFor) for node in walk_scope(rest)):
            imports.append(ast.Import([ast.alias("asyncio")]))
            rest = [changed(code("async def main(): pass"), body=rest), code("asyncio.run(main())")]
        if any(getattr(node, "annotation", None) for statement in rest for node in ast.walk(statement)):
            imports += [line for line in self._program.definitions("annotations") if isinstance(line, Import)]
        modules = {getattr(line, "module", None) or line.names[0].name for line in imports}
        return Script(
            code="\n\n".join(filter(None, [_import_lines(imports), text_of(rest)])).replace("\n\n\n", "\n\n") + "\n",
            imports=sorted(modules, key=lambda module: (is_standard(module), module == "pytest", module)),
        )

    def _up_to(
        self, body: list[ast.stmt], target: ast.stmt, replacement: list[ast.stmt], context: Context
    ) -> list[ast.stmt] | None:
        for position, statement in enumerate(body):
            end = replacement if statement is target else None
            for field in ("body", "orelse") if isinstance(statement, _BLOCKS) and end is None else ():
                if inner := self._up_to(getattr(statement, field, []), target, replacement, context):
                    end = [changed(statement, **{"body": [ast.Pass()], "orelse": [], field: inner})]
            if end is not None:
                earlier = self._earlier(body[:position], set().union(*map(self._program.names_used_by, end)), context)
                return [*(step for kept in earlier for step in _without_assertions(kept)), *end]
        return None

    def _earlier(self, statements: list[ast.stmt], used: set[str], context: Context) -> list[ast.stmt]:
        if context is Context.ALL:
            return statements
        kept: set[ast.stmt] = set()
        count = -1
        while len(kept) != count:
            count = len(kept)
            # A function may use a name that is bound after it, and two variables may hold the same object.
            late = (statement for statement in kept if context is Context.RELATED or isinstance(statement, Definition))
            needed = used.union(*(self._uses[statement] | self._binds[statement] for statement in late))
            for statement in reversed(statements):
                if self._binds[statement] & needed or self._may_change(statement, needed, context):
                    kept.add(statement)
                    if isinstance(statement, ast.Assign | Definition) and context <= Context.NEEDED:
                        needed -= self._binds[statement]
                    needed |= self._uses[statement]
        return [statement for statement in statements if statement in kept]

    def _may_change(self, statement: ast.stmt, needed: set[str], context: Context) -> bool:
        if self._uses[statement].isdisjoint(needed & self._variables):
            return False
        if context is Context.RELATED:
            return True
        if isinstance(statement, Definition):
            return not free_names(*statement.decorator_list).isdisjoint(needed & self._variables)
        only_binds = isinstance(statement, ast.Assign | ast.AnnAssign) and self._binds[statement]
        return not (only_binds or is_assertion(statement))

    def _definitions(self, body: list[ast.stmt], context: Context) -> list[ast.stmt]:
        """The imports and helpers that the body uses, each after those that it uses in turn."""
        found: dict[ast.stmt, ast.stmt] = {}
        seen: set[str] = set()

        def add(names: set[str]) -> None:
            for name in sorted(names - seen):
                seen.add(name)
                statements = self._program.definitions(name)
                if not statements and name not in vars(builtins) and name not in bound_names(*body):
                    statements = self._program.definitions("*")
                for statement in statements:
                    is_trimmed = context is Context.LEAST or statement in STAND_INS
                    shown = _without_unused_methods(statement, body) if is_trimmed else statement
                    add(free_names(shown))
                    found.setdefault(statement, _without_docstring(shown))

        add(free_names(*body))
        return list(found.values())


def is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names


def _without_docstring(statement: ast.stmt) -> ast.stmt:
    """A decorator may read it."""
    if isinstance(statement, Definition) and ast.get_docstring(statement) and not statement.decorator_list:
        return changed(statement, body=statement.body[1:] or [ast.Pass()])
    return statement


def _without_unused_methods(statement: ast.stmt, body: list[ast.stmt]) -> ast.stmt:
    if not isinstance(statement, ast.ClassDef):
        return statement
    kept = [member for member in statement.body if not isinstance(member, Function) or member.name.startswith("__")]
    for user in chain(body, kept):
        mentioned = {node.attr for node in ast.walk(user) if isinstance(node, ast.Attribute)}
        kept += [member for member in statement.body if getattr(member, "name", "") in mentioned and member not in kept]
    return changed(statement, body=[member for member in statement.body if member in kept] or [ast.Pass()])


def _without_assertions(statement: ast.stmt) -> list[ast.stmt]:
    """An earlier assertion may fail at base too, so only its calls stay."""
    if isinstance(statement, ast.Assert):
        test = statement.test
        sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        return [
            ast.Expr(side) for side in sides if any(isinstance(n, ast.Call | ast.Subscript) for n in ast.walk(side))
        ]
    if isinstance(statement, _BLOCKS):
        return [
            changed(statement, body=[s for old in statement.body for s in _without_assertions(old)] or [ast.Pass()])
        ]
    return [statement]


def _with_values_inlined(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Writes a short value where it is used, if that is one place, and drops a value that is not used."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    mentions = Counter(
        node.id if isinstance(node, ast.Name) else getattr(node, "arg", "")
        for node in nodes
        if isinstance(node, ast.Name | ast.arg)
    )
    values: dict[str, ast.AST] = {}
    kept: list[ast.stmt] = []
    for statement in statements:
        statement = rewritten(substituted(statement, values), _unpacked) if values else statement
        name = next(iter(bound_names(statement)), "")
        value = assigned_value(statement, name) if mentions[name] <= 2 else None
        is_short = value is not None and not free_names(value) and len(ast.unparse(value)) <= _LONGEST_INLINED_VALUE
        is_immutable = isinstance(value, ast.Constant | ast.UnaryOp)
        if value and is_short and name not in free_names(*kept) and (is_immutable or _is_passed_on(name, statements)):
            values[name] = value
        else:
            kept.append(statement)
    return kept


def _is_passed_on(name: str, statements: list[ast.stmt]) -> bool:
    """Whether a simple statement uses the name, so that its value is made only once."""
    return any(name in free_names(step) for step in statements if isinstance(step, ast.Expr | ast.Assign | ast.Assert))


def _unpacked(node: ast.AST) -> ast.AST | None:
    """Turns `f(*[1], **{"a": 2})` into `f(1, a=2)`."""
    if not isinstance(node, ast.Call):
        return None
    arguments: list[ast.expr] = []
    for argument in node.args:
        is_written_out = isinstance(argument, ast.Starred) and isinstance(argument.value, ast.List | ast.Tuple)
        arguments += getattr(getattr(argument, "value", None), "elts", []) if is_written_out else [argument]
    keywords: list[ast.keyword] = []
    for keyword in node.keywords:
        table = keyword.value if keyword.arg is None and isinstance(keyword.value, ast.Dict) else None
        names = [str(getattr(key, "value", "")) for key in table.keys] if table else []
        keywords += (
            map(ast.keyword, names, table.values)
            if table and all(name.isidentifier() and not iskeyword(name) for name in names)
            else [keyword]
        )
    return changed(node, args=arguments, keywords=keywords)


def _import_lines(imports: list[Import]) -> str:
    plain = {ast.unparse(line) for line in imports if isinstance(line, ast.Import)}
    names = defaultdict[tuple[str, bool], set[str]](set)
    for line in imports:
        if isinstance(line, ast.ImportFrom):
            names[line.module or "", line.names[0].name == "*"].add(ast.unparse(line.names[0]))
    lines = [*sorted(plain), *(f"from {key[0]} import {', '.join(sorted(own))}" for key, own in sorted(names.items()))]
    return "\n".join(sorted(lines, key=lambda line: "__future__" not in line))

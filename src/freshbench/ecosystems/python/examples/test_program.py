"""Makes one list of statements from a test, its parameters, its fixtures and the helpers that hold its assertions."""

import ast
from collections.abc import Sequence
from itertools import count

from freshbench.ecosystems.examples import TestCase
from freshbench.ecosystems.python.examples.assertions import has_assertion, plain
from freshbench.ecosystems.python.examples.names import (
    assigned_value,
    assignment,
    bound_names,
    changed,
    expression,
    free_names,
    parameter_names,
    rewritten,
    substituted,
    walk_scope,
)
from freshbench.ecosystems.python.examples.pytest_features import (
    STAND_INS,
    up_to_yield,
    with_captured_output,
    within_decorators,
)
from freshbench.ecosystems.python.examples.test_modules import TestModules
from freshbench.ecosystems.python.interface_syntax import Function, last_name
from freshbench.ecosystems.python.project import parse_python

MAX_UNROLLED = 12
MAX_STATEMENTS = 150
"""From this size on, loops stay loops and helpers stay calls."""
MAX_NODES = 5000
_SET_UP = ("setUpClass", "setup_class", "setUp", "asyncSetUp", "setup_method", "setup")


class TestProgram:
    """The attributes and methods of a test class become global names. `body` is empty if the test cannot be read."""

    __test__ = False

    def __init__(self, modules: TestModules, case: TestCase) -> None:
        self._modules = modules
        self._case = case
        self._statements = 0
        self._fixtures_done: set[str] = set()
        self._members: dict[str, ast.stmt] = {}
        self._latest: dict[str, ast.stmt] = {}
        """The statement that last bound each name."""
        places = [*filter(None, [case.function]), *case.classes, *case.fixtures.values()]
        self._paths = list(dict.fromkeys(path for own, _ in places for path in modules.with_helpers(own)))
        test = modules.function_at(*case.function) if case.function else None
        self.body: list[ast.stmt] = []
        if test:
            set_up = self._read_classes()
            test = self._without_self(test)
            self._taken = bound_names(*test.body) | free_names(*test.body) | set(case.fixtures)
            self._add(self._parameters(test))
            for name in case.fixtures:
                self._add_fixture(name)
            for method in set_up:
                self._add(method.body)
            self._add(within_decorators(changed(test, body=with_captured_output(test.body))))
        if sum(1 for statement in self.body for _ in ast.walk(statement)) > MAX_NODES:
            self.body = []

    def definitions(self, name: str) -> list[ast.stmt]:
        """The statements outside the test that bind a name."""
        if name in self._members:
            return [self._members[name]]
        for path in self._paths:
            if found := self._modules.module(path).definitions.get(name):
                return found
        return [statement for statement in STAND_INS if name in bound_names(statement)]

    def names_used_by(self, statement: ast.stmt) -> set[str]:
        """Its free names, and those of the test class's methods that it may call."""
        names = list(free_names(statement))
        for name in names:
            if name in self._members:
                names += free_names(self._members[name]) - set(names)
        return set(names)

    def _add(self, statements: Sequence[ast.stmt]) -> None:
        self.body += self._flattened(statements)

    def _read_classes(self) -> list[Function]:
        """Returns the set-up methods, in the order in which they run."""
        set_up = []
        for path, name in reversed(self._case.classes):
            owners = (node for node in ast.walk(self._modules.module(path).tree) if isinstance(node, ast.ClassDef))
            members = (member for owner in owners if owner.name == name.rpartition(".")[2] for member in owner.body)
            for member in members:
                if isinstance(member, Function) and member.name.startswith("test"):
                    continue
                if isinstance(member, Function) and member.name in _SET_UP:
                    set_up.append(self._without_self(member))
                    continue
                for own in bound_names(member):
                    new = self._member_name(own)
                    if isinstance(member, Function):
                        self._members[new] = changed(self._without_self(member), name=new, decorator_list=[])
                    else:
                        value = assigned_value(member, own)
                        self._members[new] = assignment(new, value) if value else member
        return sorted(set_up, key=lambda method: _SET_UP.index(method.name))

    def _member_name(self, name: str) -> str:
        is_global = any(name in self._modules.module(path).definitions for path in self._paths)
        return f"{name}_" if is_global else name

    def _without_self(self, function: Function) -> Function:
        arguments = function.args.args
        own = arguments[0].arg if arguments and arguments[0].arg in ("self", "cls") else None

        def replacement(node: ast.AST) -> ast.AST | None:
            match node:
                case ast.Attribute(value=ast.Name(id=name)) if name == own:
                    is_inherited = node.attr.startswith("assert") and not self._is_member(node.attr)
                    if is_inherited or node.attr in ("fail", "addCleanup"):
                        return changed(node, value=expression("unittest.TestCase()"))
                    return ast.Name(self._member_name(node.attr), node.ctx)
                case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="super"))))):
                    return ast.Pass() if function.name in _SET_UP else None
            return None

        new = rewritten(function, replacement)
        return changed(new, args=changed(new.args, args=new.args.args[1:])) if own else new

    def _is_member(self, name: str) -> bool:
        nodes = (node for path, _ in self._case.classes for node in self._modules.module(path).tree.body)
        return any(name in bound_names(*node.body) for node in nodes if isinstance(node, ast.ClassDef))

    def _parameters(self, test: Function) -> list[ast.stmt]:
        """A value is written as its author wrote it if its row can be found, and else as it was printed."""
        values = {name: _parsed(text) for name, text in self._case.parameters.items()}
        for mark in test.decorator_list:
            match mark:
                case ast.Call(args=[names, rows, *_]) if last_name(mark.func) == "parametrize":
                    own = [text for node in ast.walk(names) for text in _words(node)]
                    position, listed = self._case.rows.get(",".join(own)), self._items(rows)
                    if position is not None and listed and position < len(listed):
                        is_bare = len(own) == 1 and isinstance(names, ast.Constant)
                        values |= zip(own, _row_values(listed[position], len(own), is_bare), strict=False)
        self._fixture_parameters = {name: values.pop(name, None) for name in self._case.fixtures}
        return [assignment(name, value) for name, value in values.items() if value]

    def _add_fixture(self, name: str) -> None:
        place = self._case.fixtures.get(name)
        fixture = self._modules.function_at(*place) if place and name not in self._fixtures_done else None
        self._fixtures_done.add(name)
        if fixture:
            fixture = self._without_self(fixture)
            given = parameter_names(fixture.args)
            for other in given:
                self._add_fixture(other)
            value = self._fixture_parameters[name]
            fixture = rewritten(fixture, lambda node: value if _is_request_parameter(node) else None)
            body = [step for step in up_to_yield(fixture.body) if "request" not in free_names(step)]
            self._add(self._inlined_body(body, {}, ast.Name(name, ast.Store()), shared={name, *given}) or [])

    def _flattened(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        flat: list[ast.stmt] = []
        for statement in statements:
            if isinstance(statement, ast.Return):
                break
            self._statements += 1
            parts = self._parts(statement)
            if parts is None:
                # Each round of an unrolled loop needs statements of its own.
                flat.append(self._with_flat_blocks(changed(plain(statement))))
                self._latest |= dict.fromkeys(bound_names(statement), statement)
            else:
                flat += self._flattened(parts)
        return flat

    def _with_flat_blocks(self, statement: ast.stmt) -> ast.stmt:
        if isinstance(statement, Function):  # What was local to the test is now global.
            body = [ast.Global(step.names) if isinstance(step, ast.Nonlocal) else step for step in statement.body]
            return changed(statement, body=body)
        if isinstance(statement, ast.With | ast.AsyncWith | ast.For | ast.While | ast.If | ast.Try):
            self._latest |= dict.fromkeys(bound_names(statement), statement)
            others = {"orelse": self._flattened(statement.orelse)} if isinstance(statement, ast.If) else {}
            return changed(statement, body=self._flattened(statement.body) or [ast.Pass()], **others)
        return statement

    def _parts(self, statement: ast.stmt) -> Sequence[ast.stmt] | None:
        """The simpler statements that stand for this one, if there are any."""
        match statement:
            case ast.Pass() | ast.Expr(value=ast.Constant() | ast.Call(func=ast.Name(id="print"))):
                return []
            case ast.Import(names=[_, _, *_]) | ast.ImportFrom(names=[_, _, *_]):
                return [changed(statement, names=[alias]) for alias in statement.names]
            case ast.Assert(test=ast.BoolOp(op=ast.And(), values=conditions)):
                return [ast.Assert(condition) for condition in conditions]
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function))]) if (
                last_name(function) == "subTest"
            ):
                return statement.body
            case ast.Try(handlers=[]):
                return [*statement.body, *statement.finalbody]
            case ast.If() if (truth := self._truth(statement.test)) is not None:
                return statement.body if truth else statement.orelse
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values) | ast.List(elts=values)) if (
                _can_be_split(names, values)
            ):
                return list(map(assignment, names, values))
            case ast.For() if (items := self._items(statement.iter)) and self._is_worth_unrolling(statement):
                rounds = items[:: -(-len(items) // MAX_UNROLLED)]
                return [step for item in rounds for step in (assignment(statement.target, item), *statement.body)]
            case ast.Expr(value=ast.Call() as call):
                return self._inlined_call(call, None)
            case ast.Assign(targets=[target], value=ast.Call() as call):
                return self._inlined_call(call, target)
        return None

    def _is_worth_unrolling(self, loop: ast.For) -> bool:
        jumps = any(isinstance(node, ast.Break | ast.Continue) for node in walk_scope(loop.body))
        return self._statements < MAX_STATEMENTS and not jumps and self._asserts(loop.body)

    def _asserts(self, statements: list[ast.stmt], depth: int = 3) -> bool:
        calls = (node.value for node in walk_scope(statements) if isinstance(node, ast.Expr))
        helpers = (self._helper(call) for call in calls if depth and isinstance(call, ast.Call))
        return has_assertion(statements) or any(self._asserts(helper.body, depth - 1) for helper in helpers if helper)

    def _binding(self, name: str) -> ast.stmt | None:
        return self._latest.get(name) or next(reversed(self.definitions(name)), None)

    def _helper(self, call: ast.Call) -> ast.FunctionDef | None:
        found = self._binding(call.func.id) if isinstance(call.func, ast.Name) else None
        return found if isinstance(found, ast.FunctionDef) and not found.decorator_list else None

    def _resolved(self, value: ast.expr) -> ast.expr:
        binding = self._binding(value.id) if isinstance(value, ast.Name) else None
        return (binding and assigned_value(binding, ast.unparse(value))) or value

    def _items(self, value: ast.expr) -> list[ast.expr]:
        """The items of a list that is written out, or none."""
        match self._resolved(value):
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [] if any(isinstance(item, ast.Starred) for item in items) else items
            case ast.Call(func=ast.Attribute(value=owner, attr="items")):
                table = self._resolved(owner)
                if isinstance(table, ast.Dict):
                    pairs = zip(table.keys, table.values, strict=True)
                    return [ast.Tuple([key, item], ast.Load()) for key, item in pairs if key]
        return []

    def _truth(self, condition: ast.expr) -> bool | None:
        """The value of a condition on a parameter, if it is plain to see."""
        match condition:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return None if (truth := self._truth(operand)) is None else not truth
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as operator], comparators=[ast.Constant(value=None)]):
                value = self._resolved(condition.left)
                if isinstance(value, ast.Constant | ast.List | ast.Dict | ast.Tuple):
                    return (ast.unparse(value) == "None") == isinstance(operator, ast.Is)
                return None
        value = self._resolved(condition)
        return bool(value.value) if isinstance(value, ast.Constant) else None

    def _inlined_call(self, call: ast.Call, target: ast.expr | None) -> list[ast.stmt] | None:
        helper = self._helper(call)
        if helper is None or self._statements >= MAX_STATEMENTS or not self._asserts(helper.body):
            return None
        arguments = _arguments(helper.args, call)
        return None if arguments is None else self._inlined_body(helper.body, arguments, target, set())

    def _inlined_body(
        self, body: list[ast.stmt], arguments: dict[str, ast.expr], target: ast.expr | None, shared: set[str]
    ) -> list[ast.stmt] | None:
        """The body with its own names for its variables, except for those that are `shared` with the test."""
        *steps, last = body or [ast.Pass()]
        if any(isinstance(node, ast.Return | ast.Yield) and node is not last for node in walk_scope(body)):
            return None
        own = bound_names(*(step for step in body if not isinstance(step, ast.Import | ast.ImportFrom)))
        names: dict[str, ast.AST] = {}
        for name in sorted((own | arguments.keys()) - shared):
            if isinstance(arguments.get(name), ast.Name) and name not in own:
                names[name] = arguments.pop(name)
            else:
                options = (name + str(number) * (number > 1) for number in count(1))
                names[name] = ast.Name(next(option for option in options if option not in self._taken))
        self._taken |= {ast.unparse(name) for name in names.values()}
        steps = [substituted(step, names) for step in steps]
        last = substituted(last, names)
        if not isinstance(last, ast.Return):
            steps.append(last)
        elif last.value and target and ast.unparse(last.value) != ast.unparse(target):
            steps.append(assignment(target, last.value))
        elif last.value and not target:
            steps.append(ast.Expr(last.value))
        return [*(assignment(ast.unparse(names[name]), value) for name, value in arguments.items()), *steps]


def _arguments(signature: ast.arguments, call: ast.Call) -> dict[str, ast.expr] | None:
    """The value of each parameter. None if the call unpacks some."""
    named = {keyword.arg or "": keyword.value for keyword in call.keywords}
    if "" in named or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
    keywords = [argument.arg for argument in signature.kwonlyargs]
    values = dict(zip(reversed(positional), reversed(signature.defaults), strict=False))
    values |= {name: value for name, value in zip(keywords, signature.kw_defaults, strict=True) if value}
    values |= zip(positional, call.args, strict=False)
    values |= {name: named.pop(name) for name in (*positional, *keywords) if name in named}
    if signature.vararg:
        values[signature.vararg.arg] = ast.Tuple(call.args[len(positional) :], ast.Load())
    if signature.kwarg:
        values[signature.kwarg.arg] = ast.Dict([ast.Constant(name) for name in named], list(named.values()))
    return values


def _can_be_split(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    has_star = any(isinstance(node, ast.Starred) for node in (*targets, *values))
    return len(targets) == len(values) and not has_star and bound_names(*targets).isdisjoint(free_names(*values))


def _is_request_parameter(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "param" and last_name(node.value) == "request"


def _row_values(row: ast.expr, size: int, is_bare: bool) -> list[ast.expr]:
    if isinstance(row, ast.Call) and last_name(row.func) == "param":
        values = row.args
    else:
        values = [row] if is_bare else getattr(row, "elts", [])
    return values if len(values) == size and not any(isinstance(value, ast.Starred) for value in values) else []


def _words(node: ast.AST) -> list[str]:
    return (
        node.value.replace(",", " ").split() if isinstance(node, ast.Constant) and isinstance(node.value, str) else []
    )


def _parsed(text: str) -> ast.expr | None:
    match parse_python(text):
        case ast.Module(body=[ast.Expr(value=value)]):
            return value
    return None

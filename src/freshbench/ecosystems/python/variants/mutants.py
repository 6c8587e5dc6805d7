"""Makes mutants of Python code, and tells which changes to the code cannot affect its behaviour."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property

import libcst as cst

from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.python.variants.mistakes import mistakes
from freshbench.ecosystems.python.variants.syntax_tree import (
    MessageStrings,
    NodeInTree,
    PythonTree,
    last_name,
    module_of,
)
from freshbench.ecosystems.variants import ChangedFile, Mutant, Splice, spliced
from freshbench.model.validation import STATEMENT_LEFT_OUT

_OPERATORS: dict[type, str] = {
    cst.Equal: "!=",
    cst.NotEqual: "==",
    cst.Is: "is not",
    cst.IsNot: "is",
    cst.In: "not in",
    cst.NotIn: "in",
    cst.LessThan: "<=",
    cst.LessThanEqual: "<",
    cst.GreaterThan: ">=",
    cst.GreaterThanEqual: ">",
    cst.And: "or",
    cst.Or: "and",
    cst.Not: "",
    cst.Minus: "",
    cst.BitOr: "&",
    cst.BitAnd: "|",
    cst.Add: "-",
    cst.Subtract: "+",
    cst.Multiply: "+",
    cst.Divide: "*",
    cst.FloorDivide: "*",
    cst.Modulo: "*",
    cst.AddAssign: "=",
    cst.SubtractAssign: "+=",
}
_NAMES = {"True": "False", "False": "True"}
_FUNCTIONS = {
    "min": "max",
    "max": "min",
    "any": "all",
    "all": "any",
    "startswith": "endswith",
    "endswith": "startswith",
}
_CLEANS = re.compile(r"[lr]?strip|lower|upper|casefold|replace|remove(pre|suf)fix|copy")
_OF_NO_EFFECT = re.compile(r"debug|TypeVar|ParamSpec|NewType")
_REMOVABLE = (cst.Expr, cst.Raise, cst.Break, cst.Continue, cst.AugAssign, cst.Del)
_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class PythonFile(ChangedFile):
    @cached_property
    def tree(self) -> PythonTree | None:
        return PythonTree.of(self.text)

    @cached_property
    def _normalized(self) -> str | None:
        return normalized(self.path, self.text)

    def behaves_differently(self, text: str) -> bool | None:
        if self._normalized is not None:
            changed = normalized(self.path, text)
            return None if changed is None else changed != self._normalized
        if self.tree and module_of(text) is None:
            return None
        return super().behaves_differently(text)

    def faults(self) -> Iterator[Mutant]:
        if self.tree:
            yield from self._mutants(_splices(self.tree, self.lines, self._places))

    def mistakes(self) -> Iterator[Mutant]:
        if self.tree:
            found = mistakes(self, self.tree, _outside_messages(self._places))
            yield from self._mutants(mistake for mistake in found if mistake[0] in self.lines)

    @cached_property
    def _places(self) -> dict[NodeInTree, bool]:
        """The places that a test could check, each with whether it is the wording of a message."""
        if not self.tree:
            return {}
        messages = MessageStrings(self.tree, self.lines)
        return {place: place in messages for place in self.tree.walk(self.lines) if not _is_exempt(self.tree, place)}

    def _mutants(self, found: Iterable[tuple[int, str, Splice]]) -> Iterator[Mutant]:
        distinct = {splice: (line, what) for line, what, splice in found}
        for (start, end, text), (line, what) in distinct.items():
            spaced = _spaced(self.text[start - 1 : start], text, self.text[end : end + 1])
            if self.text[start:end] != spaced:
                yield Mutant(self, line, what, Splice(start, end, spaced))


def parsed_files(files: Iterable[ChangedFile]) -> list[tuple[ChangedFile, PythonTree]]:
    """The Python files that parse, each with its tree."""
    return [(file, file.tree) for file in files if isinstance(file, PythonFile) and file.tree]


def _splices(
    tree: PythonTree, lines: frozenset[int], places: dict[NodeInTree, bool]
) -> Iterator[tuple[int, str, Splice]]:
    """Each fault with its line and its kind."""
    for place in (place for place, is_message in places.items() if not is_message):
        for what, node, text in _faults(tree, place):
            line = tree.lines(node)[0]
            if line in lines or (what == "condition" and not lines.isdisjoint(tree.lines(node))):
                span = tree.span_with_comma(node) if what == "argument left out" else tree.span(node)
                yield line, what, Splice(*span, text)


def _outside_messages(places: dict[NodeInTree, bool]) -> list[NodeInTree]:
    """The places outside the statements that make a message, where a wrong name would only change the wording."""
    around = (node for place, is_message in places.items() if is_message for node in place.above)
    statements = {node for node in around if isinstance(node, cst.BaseSmallStatement)}
    return [place for place, is_message in places.items() if not is_message and statements.isdisjoint(place.above)]


def _spaced(before: str, text: str, after: str) -> str:
    """The text with the spaces that keep it from running into its neighbours, as in `if-x:` and `0x1.real`."""

    def gap(pair: str) -> str:
        return " " if re.fullmatch(r"\w\w|\d\.|\{\{", pair) else ""

    return gap(before + text[0]) + text + gap(text[-1] + after) if text else gap(before + after)


def _is_exempt(tree: PythonTree, place: NodeInTree) -> bool:
    """Whether only a type checker, a debug log or a reader would notice a fault in this node."""
    nodes = (place.node.value if isinstance(place.node, cst.Expr) else place.node, *place.above)
    for child, node in zip((None, *nodes), nodes, strict=False):
        match node:
            case cst.Call() if _OF_NO_EFFECT.fullmatch(last_name(node)):
                return True
            case cst.Call() if last_name(node) == "cast" and node.args and child is node.args[0]:
                return True
            case cst.Arg() if last_name(node.keyword) == "stacklevel":
                return True
            case cst.AnnAssign() if last_name(node.annotation.annotation) == "TypeAlias":
                return True
            case cst.Assign() if tree.code(node.targets[0].target) in ("__all__", "__slots__", "__version__"):
                return True
            case cst.Assert() | cst.Import() | cst.ImportFrom():
                return True
    return False


def _faults(tree: PythonTree, place: NodeInTree) -> Iterator[tuple[str, cst.CSTNode, str]]:
    """The kind of each fault, the node to replace and its new text."""
    node, above = place
    # In a `match` pattern, `|` is not an operator and a key must not be repeated.
    is_key = any(isinstance(outer, cst.MatchMappingElement) and outer.key in (node, *above) for outer in above)
    if is_key or (above and isinstance(above[0], cst.MatchOrElement)):
        return
    if type(node) in _OPERATORS and not _is_on_text(above[0]):
        yield "operator", node, _OPERATORS[type(node)]
    if _is_removable(tree, node):
        yield STATEMENT_LEFT_OUT, node, "pass"
    match node:
        case cst.If() | cst.IfExp() | cst.CompIf() if not re.search(r":=|__name__|TYPE_CHECKING", tree.code(node.test)):
            yield from (("condition", node.test, text) for text in _NAMES)
        case cst.Return() if node.value is not None and last_name(node.value) != "None":
            yield "result", node.value, "None"
        case cst.ExceptHandler() if node.type is not None and tree.code(node.type):
            yield "handler left out", node.type, "()"
        case cst.Arg() if node.keyword and isinstance(above[0], cst.Call):
            yield "argument left out", node, ""
        # From 2**53 on a float does not change by 1, and a huge integer cannot be printed.
        case cst.Integer() | cst.Float() if node.evaluated_value < (2**53 if isinstance(node, cst.Float) else 2**2000):
            yield "number", node, repr(node.evaluated_value + 1)
        case cst.Name() if node.value in _NAMES:
            yield "constant", node, _NAMES[node.value]
        case cst.SimpleString() if not any(isinstance(outer, cst.FormattedString) for outer in above):
            code, opening = tree.code(node), len(node.prefix + node.quote)
            yield "text", node, f"{code[:opening]}XX{code[opening:]}"
        case cst.Call() if last_name(node) in _FUNCTIONS:
            called = node.func.attr if isinstance(node.func, cst.Attribute) else node.func
            yield "function", called, _FUNCTIONS[last_name(node)]
        case cst.Call(func=cst.Attribute(value=receiver)) if _CLEANS.fullmatch(last_name(node)):
            yield "call left out", node, tree.enclosed_code(receiver)


def _is_on_text(operation: cst.CSTNode) -> bool:
    """Arithmetic on text only raises an error, which shows nothing about a test."""
    sides = (operation.left, operation.right) if isinstance(operation, cst.BinaryOperation) else ()
    return any(isinstance(side, cst.BaseString) for side in sides)


def _without_text(tree: PythonTree, node: cst.CSTNode) -> str:
    """The node's code without strings and comments, so that `a = b.get("a")` does not seem to use `a`."""
    start, end = tree.span(node)
    return spliced(tree.text[:end], (Splice(*tree.span(text), " ") for text in _text_nodes(node)))[start:]


def _text_nodes(node: cst.CSTNode) -> list[cst.CSTNode]:
    if isinstance(node, cst.SimpleString | cst.FormattedStringText | cst.Comment):
        return [node]
    return [text for child in node.children for text in _text_nodes(child)]


def _is_removable(tree: PythonTree, node: cst.CSTNode) -> bool:
    """False for a `yield`, and for the first binding of a name, whose loss would only raise a NameError."""
    if isinstance(node, cst.Assign):
        target = node.targets[0].target
        is_update = re.search(rf"(?<![\w.]){re.escape(tree.code(target))}\b(?!=)", _without_text(tree, node.value))
        is_removable = isinstance(target, cst.Attribute | cst.Subscript) or bool(is_update)
    else:
        is_removable = isinstance(node, _REMOVABLE) or (isinstance(node, cst.Return) and node.value is None)
    return is_removable and not re.search(r"\byield\b", tree.code(node))


def normalized(path: str, text: str) -> str | None:
    """The same for texts that differ only in comments, layout, docstrings, annotations and unused imports.

    None for code that does not parse or does not compile.
    """
    try:
        module = parse_python(text.encode(errors="surrogateescape")) or _in_older_syntax(text)
        if module is None:
            return None
        # Only the compiler finds some errors, such as a `continue` outside a loop.
        with warnings.catch_warnings(action="ignore"):
            compile(module, "<variant>", "exec", dont_inherit=True)
        module = _InertCodeRemover().visit(module)
        if not path.endswith("__init__.py"):
            module = _UnusedImportRemover(module).visit(module)
        return ast.dump(module)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _in_older_syntax(text: str) -> ast.Module | None:
    """A task's Python may be newer than ours, so syntax that we cannot parse is replaced first."""
    module = module_of(text)
    return parse_python(module.visit(_OlderSyntax()).code.encode()) if module else None


class _OlderSyntax(cst.CSTTransformer):
    def leave_TypeAlias(self, original_node: cst.TypeAlias, updated_node: cst.TypeAlias) -> cst.Pass:
        return cst.Pass()

    def leave_FunctionDef(self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef) -> cst.FunctionDef:
        return updated_node.with_changes(type_parameters=None)

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> cst.ClassDef:
        return updated_node.with_changes(type_parameters=None)

    def leave_FormattedString(
        self, original_node: cst.FormattedString, updated_node: cst.FormattedString
    ) -> cst.BaseExpression:
        code = cst.Module([]).code_for_node(original_node)
        if parse_python(code):
            return original_node
        return cst.SimpleString(repr(code), lpar=original_node.lpar, rpar=original_node.rpar)


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


class _InertCodeRemover(ast.NodeTransformer):
    scope: ast.AST | None = None

    def generic_visit(self, node: ast.AST) -> ast.AST:
        for field in ("annotation", "returns", "type_params"):
            if hasattr(node, field):
                setattr(node, field, None)
        outer = self.scope
        self.scope = node if isinstance(node, _SCOPES) else outer
        node = super().generic_visit(node)
        self.scope = outer
        return node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if _name(node.test) == "TYPE_CHECKING" else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant(node.value)  # Without the `u` of `u"a"`.

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST | None:
        return None if "overload" in map(_name, node.decorator_list) else self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return node.args[1] if _name(node.func) == "cast" and len(node.args) == 2 else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | None:
        is_type = isinstance(node.value, ast.Call) and _name(node.value.func) in ("TypeVar", "ParamSpec")
        return None if is_type else self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        scope = self.scope
        if _name(node.annotation) == "TypeAlias":
            return None
        self.generic_visit(node)
        # In a dataclass and its like, an annotation makes a field.
        if isinstance(scope, ast.ClassDef) and (scope.decorator_list or scope.bases):
            return node
        return ast.Assign([node.target], node.value) if node.value else None


class _UnusedImportRemover(ast.NodeTransformer):
    def __init__(self, module: ast.AST) -> None:
        nodes = list(ast.walk(module))
        self.used = {"*", *(node.id for node in nodes if isinstance(node, ast.Name))}
        self.used |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST | None:
        # `import a as a` marks a name that other modules import.
        node.names = [a for a in node.names if a.asname == a.name or (a.asname or a.name).split(".")[0] in self.used]
        return node if node.names else None

    visit_ImportFrom = visit_Import

"""Normalises Python code, so that two texts which must behave alike compare as equal."""

import ast
import warnings

import libcst as cst

from freshbench.ecosystems.python.edited_tests import parse_python
from freshbench.ecosystems.python.variants.syntax_tree import module_of

_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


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
        if parse_python(code.encode()):
            return original_node
        return cst.SimpleString(repr(code), lpar=original_node.lpar, rpar=original_node.rpar)


def _name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


class _InertCodeRemover(ast.NodeTransformer):
    def __init__(self) -> None:
        self.scope: ast.AST | None = None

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

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST | None:
        return self.visit_FunctionDef(node)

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
    """Drops the imports that the module does not use."""

    def __init__(self, module: ast.AST) -> None:
        nodes = list(ast.walk(module))
        self.used = {"*", *(node.id for node in nodes if isinstance(node, ast.Name))}
        self.used |= {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST | None:
        # `import a as a` marks a name that other modules import.
        node.names = [a for a in node.names if a.asname == a.name or (a.asname or a.name).split(".")[0] in self.used]
        return node if node.names else None

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        return self.visit_Import(node)

"""Takes from the reference one thing that no text may mention: a new file, or the value of a default or constant."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from freshbench.ecosystems.examples import Ablation
from freshbench.ecosystems.python.examples.names import assigned_value, bound_names, rewritten
from freshbench.ecosystems.python.interface_syntax import Function
from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.variants import ChangedFile, Reference
from freshbench.formats.diffs import changed_lines
from freshbench.formats.keywords import has_word
from freshbench.model.errors import storable
from freshbench.model.statement import Need

_FACTOR = 3
"""Another author's limit would be of the same order, so a test that allows this much does not need the number."""


def ablations(reference: Reference) -> Iterator[Ablation]:
    yield from _new_files(reference)
    for file in reference.files:
        if file.path.endswith(".py"):
            with suppress(RecursionError, ValueError):  # A very long expression or number cannot be written.
                yield from _new_values(file)


def _new_values(file: ChangedFile) -> Iterator[Ablation]:
    old, new = (parse_python(text.encode(errors="surrogateescape")) for text in (file.old, file.text))
    if old and new:
        known = {need.words for need, _ in _values(old)}
        for need, node in _values(new):
            for other in () if need.words in known else _other_values(node.value):
                yield Ablation(need, {file.path: _with_value(new, node, other)})


def _new_files(reference: Reference) -> Iterator[Ablation]:
    """A file that the rest of the fix refers to is the author's own choice. Any other is found by its name."""
    added = "\n".join(changed_lines(reference.candidate.fix_patch, "+"))
    for path in reference.candidate.source_files:
        if path in reference.fix_entries and path not in reference.base_entries:
            file = PurePosixPath(path)
            own_text = reference.read_fix(path).decode(errors="replace")
            name = file.parent.name if file.stem == "__init__" else file.stem
            if added.count(name) == own_text.count(name) or not has_word(added, name):
                words = ("python -m",) if name == "__main__" else (name,)
                yield Ablation(Need(kind="file", text=path, words=words, line=f"`{path}`"), {path: None})


def _values(owner: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[tuple[Need, ast.Constant]]:
    for statement in owner.body:
        if isinstance(statement, ast.ClassDef):
            if not statement.name.startswith("_"):
                yield from _values(statement, f"{prefix}{statement.name}.")
        elif isinstance(statement, Function):
            if not statement.name.startswith("_") or statement.name == "__init__":
                yield from _defaults(statement, (prefix + statement.name).removesuffix(".__init__"))
        else:
            for name in bound_names(statement):
                value = assigned_value(statement, name)
                if isinstance(value, ast.Constant) and type(value.value) in (int, float) and value.value not in (0, 1):
                    meaning = name.strip("_").replace("_", " ").lower()
                    line = f"`{value.value!r}` ({meaning})"
                    yield Need(kind="constant", text=prefix + name, words=(str(value.value),), line=line), value


def _defaults(function: Function, owner: str) -> Iterator[tuple[Need, ast.Constant]]:
    signature = function.args
    positional = zip(reversed([*signature.posonlyargs, *signature.args]), reversed(signature.defaults), strict=False)
    for parameter, default in (*positional, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)):
        if isinstance(default, ast.Constant):
            line = f"`{parameter.arg}={default.value!r}`, as the default of `{owner}`"
            words = parameter.arg, storable(str(default.value))
            yield Need(kind="constant", text=f"{owner}({parameter.arg})", words=words, line=line), default


def _other_values(value: object) -> list[bool | int | float | str]:
    match value:
        case bool():
            return [not value]
        case int():
            return [value * _FACTOR + 1, value // _FACTOR]
        case float():
            return [value * _FACTOR + 1, value / _FACTOR]
        case str():
            return [f"{value}x"]
    return []


def _with_value(module: ast.Module, constant: ast.Constant, value: bool | int | float | str) -> str:
    place = constant.lineno, constant.col_offset

    def replacement(node: ast.AST) -> ast.AST | None:
        return (
            ast.Constant(value) if isinstance(node, ast.Constant) and (node.lineno, node.col_offset) == place else None
        )

    return ast.unparse(rewritten(module, replacement)) + "\n"

"""Translate the sessions of nox and the tasks of Invoke into scripts, from their syntax trees."""

import ast
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from packaging.version import Version

from freshbench.ecosystems.python.ci.files import MAX_TEXT, UNKNOWN, Files, TooLarge, items, joined, scalars
from freshbench.ecosystems.python.ci.shell import Arguments
from freshbench.ecosystems.python.ci.trace import Script
from freshbench.ecosystems.python.project import parse_python, strings
from freshbench.model.snapshot import TESTBED

_parse = lru_cache(maxsize=4)(parse_python)


def _newest(values: list[str]) -> str:
    """The highest of a parameter's values that are versions, or else its first."""
    versions = [value for value in values if re.fullmatch(r"\d{1,9}(\.\d{1,9})+", value)]
    return max(versions, key=Version) if versions else next(iter(values), UNKNOWN)


class _Module:
    """Values are text, lists of text, tables of text, booleans or None. Any other is UNKNOWN."""

    def __init__(self, files: Files, path: str) -> None:
        self.files, self.path = files, path
        body = tree.body if (tree := _parse(files.text(path))) else []
        self.functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
        self.names: dict[str, Any] = {}
        list(self._lines([node for node in body if isinstance(node, ast.Assign | ast.AnnAssign)], self.names, ()))

    def tasks(self, decorator: str) -> dict[str, str]:
        """The function of each task, by the task's name."""
        found = {}
        for function in self.functions.values():
            for node in (node for node in function.decorator_list if decorator in ast.unparse(node).partition("(")[0]):
                given = [self._value(word.value, {}) for word in getattr(node, "keywords", []) if word.arg == "name"]
                found[str(given[0] if given else function.name).replace("_", "-")] = function.name
        return found

    def script(self, function: str) -> str:
        return joined(self._call(function, [], {}, ()), "\n")

    def _call(self, name: str, given: list[Any], named: dict[str, Any], stack: tuple[str, ...]) -> Iterator[str]:
        signature = self.functions[name].args
        parameters = [parameter.arg for parameter in signature.args]
        defaults = [self._value(node, self.names) for node in signature.defaults]
        names = self.names | dict(zip(parameters[::-1], defaults[::-1], strict=False))
        for node in self.functions[name].decorator_list:
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("parametrize") and len(node.args) > 1:
                key, values = (self._value(argument, names) for argument in node.args[:2])
                names[str(key)] = self.files.python if key == "python" else _newest(strings(values))
        names |= dict(zip(parameters, given, strict=False)) | named
        return self._lines(self.functions[name].body, names, (*stack, name))

    def _words(self, nodes: list[ast.expr], names: dict[str, Any]) -> list[str]:
        words = (word for node in nodes for word in items(self._value(node, names)))
        text = joined((word if isinstance(word, str) else UNKNOWN for word in words), "\0")
        self.files.spend(text)
        return text.split("\0") if text else []

    def _value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        self.files.spend()
        match node:
            case ast.Constant(value=str() | bool() | None as value):
                return value
            case ast.Name(id=name):
                return f"{TESTBED}/{self.path}" if name == "__file__" else names.get(name, UNKNOWN)
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                return self._words(elements, names)
            case ast.Dict(keys=keys, values=values):
                pairs = ((key, value) for key, value in zip(keys, values, strict=True) if isinstance(key, ast.Constant))
                return {str(key.value): "".join(self._words([value], names)) for key, value in pairs}
            case ast.Starred(value=inner) | ast.FormattedValue(value=inner):
                return self._value(inner, names)
            case ast.JoinedStr(values=parts):
                return "".join(self._words(parts, names))
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                first = self._value(left, names)
                words = [*strings(items(first)), *self._words([right], names)]
                if len(words) > MAX_TEXT:
                    raise TooLarge
                return words if isinstance(first, list) else joined(words, "/" if isinstance(operator, ast.Div) else "")
            case ast.BoolOp(op=ast.Or(), values=choices):
                return next(filter(None, (self._value(choice, names) for choice in choices)), None)
            case ast.BoolOp(values=conditions):
                return all(self._value(condition, names) for condition in conditions) and UNKNOWN
            case ast.IfExp(test=test, body=body, orelse=other):
                return self._value(body if self._value(test, names) else other, names)
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                return UNKNOWN if (value := self._value(inner, names)) == UNKNOWN else not value
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as comparison], comparators=[right]):
                return (self._value(left, names) == self._value(right, names)) == isinstance(comparison, ast.Eq)
            case ast.Attribute(attr="posargs"):
                return []
            case ast.Attribute(attr="python"):
                return self.files.python
            case ast.Attribute(value=inner, attr="parent"):
                return f"{''.join(self._words([inner], names))}/.."
            case ast.Call(func=ast.Attribute(attr="dependency_groups"), args=[_, *groups]):
                return [f"--group={group}" for group in self._words(groups, names)]
            case ast.Call(func=ast.Name(id="str" | "Path" | "list" | "tuple"), args=[inner]):
                return self._value(inner, names)
            case ast.Call(func=ast.Attribute(value=inner, attr="resolve" | "absolute" | "copy")):
                return self._value(inner, names)
        return UNKNOWN

    def _lines(self, body: list[Any], names: dict[str, Any], stack: tuple[str, ...]) -> Iterator[str]:
        for node in body:
            self.files.spend()
            match node:
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    names[name] = self._value(value, names)
                case ast.Assign(targets=[ast.Subscript(value=ast.Attribute(attr="env" | "environ"), slice=key)]):
                    pair = ("".join(self._words([part], names)) for part in (key, node.value))
                    yield shlex.join(["export", "=".join(pair)])
                case ast.AugAssign(target=ast.Name(id=name) as target, value=value):
                    names[name] = self._value(ast.BinOp(target, node.op, value), names)
                case ast.If(test=test):
                    holds = self._value(test, names)
                    yield from self._lines(node.body if holds else [], names, stack)
                    yield from self._lines(node.orelse if holds == UNKNOWN or not holds else [], names, stack)
                case ast.With() | ast.For() | ast.Try():
                    calls = [ast.Expr(item.context_expr) for item in getattr(node, "items", [])]
                    yield from ("(", *self._lines([*calls, *node.body], names, stack), ")")
                case ast.Expr(value=ast.Call() as call):
                    yield from self._command(call, names, stack)

    def _command(self, call: ast.Call, names: dict[str, Any], stack: tuple[str, ...]) -> Iterator[str]:
        words = self._words(call.args, names)
        named = {str(keyword.arg): self._value(keyword.value, names) for keyword in call.keywords}
        match call.func:
            case ast.Name(id=name) if name in self.functions and name not in stack:
                yield from self._call(name, [self._value(argument, names) for argument in call.args], named, stack)
            case ast.Attribute(value=ast.Name(id=name), attr="append" | "extend"):
                names[name] = joined([*strings(items(names.get(name))), *words], "\0").split("\0")
            case ast.Attribute(attr="install" | "conda_install" | "chdir" | "cd" as method):
                start = {"install": ["pip", "install"], "conda_install": ["conda", "install"]}.get(method, ["cd"])
                yield shlex.join([*start, *words])
            case ast.Attribute(attr="run" | "run_install" | "run_always") | ast.Name(id="run"):
                variables = [f"{name}={value}" for name, value in scalars(named.get("env")).items()]
                is_shell = self.path.endswith("tasks.py")
                yield f"{shlex.join(variables)} {' '.join(words) if is_shell else shlex.join(words)}"


def nox(files: Files, at: Script, words: list[str]) -> Iterator[Script]:
    args = Arguments(words, "-s -e --session --sessions -f --noxfile -p --python -P --force-python -t -k -db")
    module = _Module(files, files.find(at.cwd, *args.values("-f --noxfile"), "noxfile.py"))
    sessions = module.tasks("session")
    given = [*args.values("-s -e --session --sessions"), *args.operands, at.value("NOXSESSION")]
    asked = [name.partition("(")[0].replace("_", "-") for name in given if name and not name.startswith(UNKNOWN)]
    for name, function in sessions.items():
        is_asked = any(word == name or word.startswith((f"{name}-3", f"{name}-{UNKNOWN}")) for word in asked)
        if (is_asked or not asked) and not args.has("-l --list --list-sessions --install-only --version"):
            yield at.then(module.script(function), module.path, name, is_isolated=True)


def invoke(files: Files, at: Script, words: list[str]) -> Iterator[Script]:
    module = _Module(files, files.find(at.cwd, "tasks.py"))
    tasks = module.tasks("task")
    asked = [tasks[name] for word in words if (name := word.replace("_", "-")) in tasks]
    yield at.then(joined(map(module.script, asked), "\n"), module.path)

"""Evaluate the expressions of GitHub Actions, as far as the files tell their values."""

import ast
import json
import re
from typing import Any

from freshbench.ecosystems.python.ci.files import MAX_TEXT, UNKNOWN, items
from freshbench.ecosystems.python.ci.shell import substitute

_EMBEDDED = re.compile(r"\$\{\{(.{0,2000}?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*+'|[\w.-]++(?:\[[^\[\]]*+\][\w.-]*+)*+(?:\s*+\()?|&&|\|\||[!=<>]=|\S")
_OPERATORS = {"&&": "and", "||": "or", "!": "~"}


def _python(token: str) -> str:
    """Spell a token in Python's syntax, whose parser then does the rest. A name becomes bytes."""
    if token.startswith("'"):
        return repr(token[1:-1].replace("''", "'"))
    if token in ("true", "false", "null") or token[0].isdigit():
        return repr("" if token == "null" else token)
    if token[0].isalpha() and not token.endswith("("):
        return repr(token.encode())
    return _OPERATORS.get(token, token.lower())


def is_true(value: Any) -> bool:
    return bool(value) and value not in ("false", "False", "0")


def _value(node: ast.expr, context: dict[str, Any]) -> Any:
    """Raises LookupError for what is only known while the workflow runs."""
    match node:
        case ast.Constant(value=bytes() as name):
            scope, *keys = re.findall(r"[\w-]+", name.decode())
            found = context[scope]
            for key in keys:
                if scope in ("github", "job", "runner") or UNKNOWN in found:
                    found = found[key] if isinstance(found, dict) else UNKNOWN
                else:
                    found = found.get(key, "") if isinstance(found, dict) else ""
            if found == UNKNOWN:
                raise LookupError
            return found
        case ast.Constant(value=str() as text):
            return text
        case ast.BoolOp(op=operator, values=operands):
            for operand in operands:
                if is_true(found := _value(operand, context)) == isinstance(operator, ast.Or):
                    break
            return found
        case ast.UnaryOp(operand=operand):
            return str(not is_true(_value(operand, context))).lower()
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as comparison], comparators=[right]):
            first, second = (str(_value(side, context) or "false").lower() for side in (left, right))
            return str((first == second) == isinstance(comparison, ast.Eq)).lower()
        case ast.Call(func=ast.Name(id=function), args=arguments):
            return _call(function, [_value(argument, context) for argument in arguments])
    raise LookupError


def _call(function: str, arguments: list[Any]) -> Any:
    match function, arguments:
        case "always" | "success" | "failure" | "cancelled", []:
            return str(function in ("always", "success")).lower()
        case "contains", [whole, str(part)]:
            return str(part.lower() in whole.lower() if isinstance(whole, str) else part in items(whole)).lower()
        case "startswith" | "endswith", [str(whole), str(part)]:
            return str(getattr(whole.lower(), function)(part.lower())).lower()
        case "format", [str(form), *values]:
            return substitute(re.compile(r"\{(\d)\}"), lambda match: str(values[int(match[1])]), form)
        case "fromjson", [str(text)]:
            return json.loads(text, parse_int=str, parse_float=str)
    raise LookupError


def evaluate(expression: str, context: dict[str, Any]) -> Any:
    try:
        source = " ".join(map(_python, _TOKEN.findall(expression[:2000])))
        return _value(ast.parse(source, mode="eval").body, context)
    except (LookupError, SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return UNKNOWN


def resolve(value: Any, context: dict[str, Any]) -> Any:
    """Replace the expressions in a YAML value. One that stands alone may give a list or a table."""
    if isinstance(value, dict):
        return {key: resolve(item, context) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve(item, context) for item in value]
    if not isinstance(value, str) or "${{" not in value:
        return value
    if len(value) > MAX_TEXT:
        return UNKNOWN
    if value.count("${{") == 1 and (whole := _EMBEDDED.fullmatch(value.strip())):
        return evaluate(whole[1], context)
    return substitute(_EMBEDDED, lambda match: str(evaluate(match[1], context)), value)


def allows(condition: Any, context: dict[str, Any]) -> bool:
    """An `if` that cannot be evaluated holds, unless it picks entries of the matrix."""
    if not isinstance(condition, str):
        return True
    value = resolve(condition, context) if "${{" in condition else evaluate(condition, context)
    return "matrix." not in condition if value == UNKNOWN else is_true(value)

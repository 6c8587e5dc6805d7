"""Writes the control tests of a JavaScript test: copies of it that must fail, and probes of its assertion functions."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from freshbench.ecosystems.node.declared_tests import DeclaredTest, declared_tests, find_declaration, top_level_name
from freshbench.ecosystems.runners.suites import Control, with_other_expected_value
from freshbench.ecosystems.syntax.parsing import Source, descendants
from freshbench.ecosystems.variants import Splice, spliced

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_PROBES = 8
_BLOCKS = ("program", "statement_block")
_TITLE = '"@@plain words@@"'
_ERROR = 'new Error("unexpected value")'
_NO_ERROR, _THROWS = "() => {}", f"() => {{ throw {_ERROR}; }}"
# For the assertions of each name: a value, and the further arguments with which they must fail on it.
_UNMET = {
    r"(?:deep|partialDeep)?(?:[sS]trict|[lL]oose)?[eE]quals?|eql?|is|same|toBe|to(?:Strict)?Equal|toBeCloseTo": (
        "1",
        "2",
    ),
    r"not(?:Deep)?(?:Strict|Loose)?Equal|notSame|isNot": ("1", "1"),
    r"ok|assert|true|isTrue|isOk|toBeTruthy": ("false", ""),
    r"notOk|false|isFalse|ifError|error|null|undefined|toBeFalsy|toBeNull|toBeUndefined|toBeNaN": ("1", ""),
    r"exists?|toBeDefined": ("undefined", ""),
    r"match|toMatch": ('"a"', "/b/"),
    r"doesNotMatch": ('"a"', "/a/"),
    r"includes?|contains?|toContain|toHaveProperty|property": ('"a"', '"b"'),
    r"toContainEqual|toHaveLength|lengthOf|length": ("[1]", "2"),
    r"toMatchObject": ("{ a: 1 }", "{ a: 2 }"),
    r"toBeInstanceOf|instance[oO]f": ("1", "Date"),
    r"toBeGreaterThan(?:OrEqual)?|above": ("1", "2"),
    r"toBeLessThan(?:OrEqual)?|below": ("2", "1"),
    r"throws?|toThrow(?:Error)?": (_NO_ERROR, ""),
    r"doesNotThrow": (_THROWS, ""),
    r"rejects": ("Promise.resolve()", ""),
    r"toMatchSnapshot|snapshot|toHaveBeenCalled(?:With)?": ("1", ""),
}
_MAY_BE_PROPERTY = ("ok", "true", "false", "null", "undefined", "exist")
_NEGATION = re.compile(r"\bnot\b|\b(?:not|doesNot|isNot)[A-Z]")
_BUILT_IN_ASSERT = '(process.getBuiltinModule || process.mainModule.require)("assert").strictEqual(1, 2)'


def controls_for(runner: str, test: str, text: str) -> Iterator[Control]:
    file = test.partition("::")[0]
    declared = find_declaration(test, text)
    at = _end_of_statement(declared) if declared else None
    label = f"{file}::{top_level_name(test)}"
    if declared and at is not None:
        yield Control(label, at, _copy(declared, _failing_function(runner, declared)))
        if changed := _with_other_value(file, declared):
            yield Control(f"{label} with another expected value", at, _copy(declared, changed), compares=True)
    model = declared or next(iter(declared_tests(file, text)), None)
    if model is None:
        return
    callee = re.split(r"\W", model.callee)[0].lstrip("fx")
    context = "t" if runner in ("node:test", "tape") else ""

    def plain_test(code: str) -> str:
        # Without `void`, TypeScript may refuse a parameter that is not used.
        body = f"void t; {code};{' t.end();' if runner == 'tape' else ''}" if context else f"{code};"
        return f"\n;{callee}({_TITLE}, async ({context}) => {{ {body} }});\n"

    if at is None:
        at = len(text)
        yield Control(f"{file}::a test that fails", at, plain_test(f"if (Date) throw {_ERROR}"))
    probes = dict([*_probes(model, model.function, runner), *_probes(model, model.source.root, runner)])
    for name, code in list(probes.items())[:MAX_PROBES]:
        yield Control(f"{file}::a wrong use of {name}", at, plain_test(f"await {code}"), compares=True)
    # A helper in another file may use it.
    yield Control(f"{file}::a wrong use of node:assert", at, plain_test(f"Function({_BUILT_IN_ASSERT!r})()"))


def _end_of_statement(declared: DeclaredTest) -> int | None:
    """None if no statement can follow the call, as in `cases.forEach((each) => it(...))`."""
    node = declared.call.parent
    node = node.parent if node and node.type == "await_expression" else node
    if node and node.type == "expression_statement" and node.parent and node.parent.type in _BLOCKS:
        return declared.source.end(node)
    return None


def _copy(declared: DeclaredTest, function: str) -> str:
    source, start = declared.source, declared.source.start(declared.call)
    arguments = declared.call.child_by_field_name("arguments")
    assert arguments
    replaced = ((arguments.named_children[0], _TITLE), (declared.function, function))
    edits = [Splice(source.start(node) - start, source.end(node) - start, new) for node, new in replaced]
    return f"\n;{spliced(source.text_of(declared.call), edits)};\n"


def _failing_function(runner: str, declared: DeclaredTest) -> str:
    """The test's function, made to fail when it ends: by returning, by a callback, or by tape's plan."""
    source, parameters = declared.source, declared.parameters
    whole, body = source.text_of(declared.function), source.field(declared.function, "body")
    head = whole.removesuffix(body)
    callback_at = {"node:test": 1, "jest": 0, "mocha": 0}.get(runner)
    if runner == "tape" and parameters:
        first = f'{parameters[0]}.prependListener("end", () => {parameters[0]}.fail("unexpected value"));'
    elif callback_at is not None and len(parameters) == callback_at + 1 and not declared.is_table:
        done = parameters[-1]
        first = f"{done} = Object.assign({done}.bind(null, {_ERROR}), {done});"
    else:
        head = head.replace(source.field(declared.function, "return_type"), "").removeprefix("async").lstrip()
        return f"async {head}{{ await (async () => {body})(); throw {_ERROR}; }}"
    return f"{head}{{ {first}\n{body if body.startswith('{') else f'return {body};'} }}"


def _with_other_value(file: str, declared: DeclaredTest) -> str | None:
    """None where another correct fix could meet the changed value, or where the value may be an input."""
    source, code = declared.source, declared.source.text_of(declared.function)
    comparisons = re.findall(r"([\w.]*)\.\w*[eE]quals?\(", code)
    is_input = any(not re.search(r"^\w?t$|assert|^$|^\.|should", owner) for owner in comparisons)
    above = declared.call.parent
    while above and not (above.type.startswith(("for", "while")) or _is_loop_call(source, above)):
        above = above.parent
    if above or is_input or declared.is_table or _NEGATION.search(code):
        return None
    return with_other_expected_value(file, code)


def _is_loop_call(source: Source, node: "Node") -> bool:
    return node.type == "call_expression" and bool(
        re.search(r"\.(?:forEach|map|each)\b", source.field(node, "function"))
    )


def _probes(declared: DeclaredTest, top: "Node", runner: str) -> Iterator[tuple[str, str]]:
    """Each assertion function that the code uses, with a call of it that must fail."""
    source = declared.source
    imports = re.findall(r"""\{([^{}]*)\}\s*(?:from|=\s*require\()\s*["'](?:node:)?assert\b""", source.text)
    bare = {"assert", *re.findall(r"\w+", " ".join(imports))}
    for node in descendants(top):
        if node.type not in ("call_expression", "expression_statement") or not node.named_children:
            continue
        is_call = node.type == "call_expression"
        used = re.sub(r"\s+", "", source.text_of(node.named_children[0]))
        name = used.rpartition(".")[2]
        unmet = next((pair for names, pair in _UNMET.items() if re.fullmatch(names, name)), None)
        if unmet is None or not (is_call or name in _MAY_BE_PROPERTY):
            continue
        value, others = unmet
        ending = f"({others})" if is_call else ""
        if chain := re.fullmatch(r"(?:(expect)\(.*\)|.*(?=\.should\.))((?:\.\w+)+)", used):
            words = re.sub(r"\.(?:not|resolves|rejects)\b", "", chain[2])
            yield f"{chain[1] or ''}(){words}", f"{chain[1] or ''}({value}){words}{ending}"
        elif is_call and (function := _assertion_function(used, bare, runner)):
            yield function, f"{function}({', '.join(filter(None, unmet))})"


def _assertion_function(used: str, bare: set[str], runner: str) -> str | None:
    """As it is called in a test whose context is `t`."""
    if used in bare or re.fullmatch(r"(?:chai\.)?(?:assert|strict)(?:\.strict)?\.\w+", used):
        return used
    of_context = re.fullmatch(r"\w{0,2}t(\.\w+)" if runner == "tape" else r"\w+(\.assert\.\w+)", used)
    return f"t{of_context[1]}" if of_context and runner in ("node:test", "tape") else None

import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshbench.ecosystems.variants import sample_mutants
from freshbench.model.validation import HUNK_LEFT_OUT


def texts(file, what=None):
    return {mutant.text for mutant in sample_mutants([file], 1000)[0] if what in (None, mutant.what)}


def assert_sound(file):
    """There are mutants, and each compiles and is another program."""
    own, *others = (ast.parse(text.encode(errors="surrogateescape")) for text in (file.text, *texts(file)))
    assert others
    assert len(others) == sample_mutants([file], 1000)[1]
    for other in others:
        compile(other, "mutant", "exec")
        assert ast.dump(other) != ast.dump(own)


@pytest.mark.parametrize(
    ("what", "code", "expected"),
    [
        ("operator", "a == b != c", ["a != b != c", "a == b == c"]),
        ("operator", "a < b >= c", ["a <= b >= c", "a < b > c"]),
        ("operator", "a <= b > c", ["a < b > c", "a <= b >= c"]),
        ("operator", "a is b not in c", ["a is not b not in c", "a is b in c"]),
        ("operator", "a is not b in c", ["a is b in c", "a is not b not in c"]),
        ("operator", "a and b or c", ["a or b or c", "a and b and c"]),
        ("operator", "a | b & c", ["a & b & c", "a | b | c"]),
        ("operator", "a + b - c", ["a - b - c", "a + b + c"]),
        ("operator", "a * b / c", ["a + b / c", "a * b * c"]),
        ("operator", "a // b % c", ["a * b % c", "a // b * c"]),
        ("operator", "not -a", ["-a", "not a"]),
        ("operator", "a += b; a -= c", ["a = b; a -= c", "a += b; a += c"]),
        ("operator", "return-a", ["return a"]),
        ("operator", "'%s' % a", []),
        ("condition", "if a: pass", ["if True: pass", "if False: pass"]),
        ("condition", "a if c else b", ["a if True else b", "a if False else b"]),
        ("condition", "[a for a in b if c]", ["[a for a in b if True]", "[a for a in b if False]"]),
        ("condition", "if (a := b): pass", []),
        ("condition", "if __name__ == a: pass", []),
        ("result", "return a", ["return None"]),
        ("result", "return None", []),
        ("handler left out", "try: pass\nexcept A: pass", ["try: pass\nexcept (): pass"]),
        ("argument left out", "f(a, b=c, d=e)", ["f(a, d=e)", "f(a, b=c, )"]),
        ("number", "a = 0, 1.5", ["a = 1, 1.5", "a = 0, 2.5"]),
        ("constant", "a = True, False", ["a = False, False", "a = True, True"]),
        ("text", "a = rb'x'", ["a = rb'XXx'"]),
        ("function", "min(a.startswith(b))", ["max(a.startswith(b))", "min(a.endswith(b))"]),
        ("call left out", "a = (b or c).strip()", ["a = (b or c)"]),
        *(("statement left out", code, ["pass"]) for code in ("f()", "raise A", "a.b = c", "a = f(a)", "return")),
        *(("statement left out", code, []) for code in ("a = b", "a = f(a=b.a)", "a = f('a', (  # a\nb))", "yield a")),
    ],
)
def test_operators(edited, what, code, expected):
    assert texts(edited(code), what) == set(expected)


@pytest.mark.parametrize(
    "code",
    [
        "# a == 1",
        '"""Doc."""',
        "a: Literal[1] | None",
        "def f(a: 'A' | B) -> Literal[True]: ...",
        "A: TypeAlias = B | Literal[1]",
        "type A = B | C",
        "T = TypeVar('T', covariant=True)",
        "a = cast('A', b)",
        "if TYPE_CHECKING:\n    A = B | C",
        "if TYPE_CHECKING:\n    A = B | C\nelse:\n    A = B",
        "@overload\ndef f(a=1): ...",
        "__all__ = ['a']",
        "log.debug('a', b + 1)",
        "assert a == 1",
        "message = 'It went wrong'",
    ],
)
def test_what_has_no_behaviour_is_not_mutated(edited, code):
    assert texts(edited(f"{code}\nz = 1\n")) == {f"{code}\nz = 2\n"}


def test_only_added_lines_are_mutated(edited):
    file = edited("a = 1\nwith b:\n    c = 2\n    d = 3\n", old="a = 1\nc = 2\n")
    assert [(mutant.line, mutant.what) for mutant in sample_mutants([file], 9)[0]] == [(4, "number")]


PLAIN = '@mark(1)\ndef f(a):\n    return "é".strip(), a > 1\nb = 3\n'


@pytest.mark.parametrize(
    "code",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r\n", 1),
        PLAIN.replace("    ", "\t"),
        PLAIN.replace("b =", "\fb ="),
        PLAIN.replace("é", "\U0001f600\u2028\x85"),
        PLAIN.rstrip(),
        "\ufeff" + PLAIN,
        "# coding: latin-1\n" + PLAIN.replace("é", "\udce9"),
        '"Doc."; a = 1',
        "try: a()\nexcept A : b(1)\nexcept (): pass",
        "match a:\n case 1 | 2: b()\n case {1: c, 2: d} if c: pass\n case A(e=-1): pass",
        "a = b if-c else-d",
        "a = f'{-{1}.pop()} {b == 1:>{c + 1}}'",
        "a = 1e20, 1e999, 0x1.real",
        "f(a=b  # c, d\n  , e=g)",
    ],
)
def test_odd_sources_give_sound_mutants(edited, code):
    assert_sound(edited(code))


def test_a_mutant_keeps_bytes_that_are_not_utf8(edited):
    assert texts(edited("# coding: latin-1\na = '\udce9'")) == {"# coding: latin-1\na = 'XX\udce9'"}


@pytest.mark.parametrize("code", ["def f(:\n", "a = 1\rb = 2\n", "a = 0x" + "f" * 5000], ids=["broken", "CR", "huge"])
def test_what_cannot_be_mutated_is_no_error(edited, code):
    assert sample_mutants([edited(code)], 9) == ([], 0)


FORMS = ["({}+{})", "({} <{})", "({} and {})", "(not{} or-{})", "f({}, k={},)", "({} if{}else b)", "[{},\n{}].copy()"]
FORMS += ["(a in({},  # c\n{}))", "f({{{}:x,y:{}}})", "({}or  # c\n{}and(x))"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["(a)", "(1)", "(True)", "'é'", "[2.5]", "(a.lower())", "(x)", "(y.lstrip())"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
)
STATEMENTS = st.sampled_from(["return{}", "a +={}", "g({}); h()", "if {} : return", "a.b = {}  # c"])


@settings(max_examples=40)
@given(st.lists(st.builds(str.format, STATEMENTS, EXPRESSIONS.map(" {}".format)), min_size=1, max_size=3), st.data())
def test_every_mutant_compiles_and_differs(edited, statements, data):
    indent, newline = data.draw(st.sampled_from(["\t", "  "])), data.draw(st.sampled_from(["\n", "\r\n"]))
    assert_sound(edited(f"\n{indent}".join(["def f(a, x, y):", *statements]).replace("\n", newline)))


@pytest.mark.parametrize(
    ("value", "most", "hunks", "mutants"),
    [("1", 1, 1, 0), ("1", 7, 4, 3), ("1", 99, 10, 10), ("c", 7, 7, 0), ("1, 2, 3", 30, 10, 20)],
)
def test_hunks_and_mutants_share_the_cap(edited, value, most, hunks, mutants):
    old = "".join(f"a{n} = b\n" for n in range(10))
    file = edited(old.replace("\n", f"\nd = {value}\n"), old)
    chosen, possible = sample_mutants([file], most)
    assert (sum(mutant.what == HUNK_LEFT_OUT for mutant in chosen), len(chosen)) == (hunks, hunks + mutants)
    assert possible == len(sample_mutants([file], 1000)[0])


def test_the_sample_is_fixed(edited):
    """Published scores depend on it."""
    assert [mutant.line for mutant in sample_mutants([edited("a = 1\n" * 20)], 3)[0]] == [2, 13, 14]

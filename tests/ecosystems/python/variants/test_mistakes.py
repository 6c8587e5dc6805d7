import pytest

from freshbench.ecosystems.python.variants.coverage import coverage_probes
from freshbench.ecosystems.variants import sample_mutants

SIBLING, GUARD, ITEM, SITE = "sibling name", "guard left out", "item left out", "site left unfixed"


def mutants(file, what, most=1000):
    return [mutant for mutant in sample_mutants([file], most)[0] if mutant.what == what]


def texts(file, what):
    return sorted(mutant.text for mutant in mutants(file, what))


@pytest.mark.parametrize(
    ("form", "name", "sibling"),
    [
        ("def f(start, end): return {}", "start", "end"),
        ("def f(min_x, max_x, min_y): return g(min_x={})", "min_x", "max_x"),
        ("def f(indent_size, indent_char): return {}", "indent_size", "indent_char"),
        ("def f(a):\n  lo, hi = a\n  return {}", "lo", "hi"),
        ("def f(a):\n  for row, col in a: g({})", "col", "row"),
        ("a = [{} for x1, x2 in b]", "x1", "x2"),
        ("from a import MAX_SIZE, MIN_SIZE\ndef f(): return {}", "MAX_SIZE", "MIN_SIZE"),
        ("a.{}()", "lstrip", "rstrip"),
        ("class A:\n  def f(self): self.top = 1\n  def g(self): return self.{}", "bottom", "top"),
    ],
)
def test_a_name_becomes_its_sibling(edited, form, name, sibling):
    assert texts(edited(form.format(name)), SIBLING) == [form.format(sibling)]


@pytest.mark.parametrize(
    "code",
    [
        "def f(start): return start",
        "def f(size, name, old_name_list): return name",
        "def f(start):\n  g(start)\n  end = 1",
        "def f(start):\n  if a: end = 1\n  return start",
        "def f(end): pass\ndef g(start): return start",
        "class A:\n  start = end = 1\n  def f(self, start): return start",
        "def f(start, end): start, a = b",
        "def f(start, end): return start.line",
        "def f(start):\n  end = start\n  return start",
        "def f(start, end): return a in (start, end)",
        "def f(start, end): raise A(f'It failed at {start}')",
        "def f(start, end): assert start",
        "def f(a, b): return a.left + b.right",
        "def f(a): return a.left + a.right()",
        "def f(a): a.set_source(1, a.get_source(2))",
        "class A:\n  def __init__(self):\n    g(self.left)\n    self.right = 1",
        "from a import PY_3_10, PY_3_14\nb = PY_3_14",
        "from a import KeyType, RowType\nclass A(Generic[KeyType]): pass",
    ],
)
def test_no_sibling_is_undefined_or_without_effect(edited, code):
    assert texts(edited(code), SIBLING) == []


@pytest.mark.parametrize(
    ("what", "code", "expected"),
    [
        (GUARD, "a and a[0]", ["a", "a[0]"]),
        (GUARD, "a or b or c", ["a or b", "a or c", "b or c"]),
        (GUARD, "if(a)and b: pass", ["if b: pass", "if(a): pass"]),
        (GUARD, "a = b or []", ["a = b"]),
        (GUARD, "(a := b) and c", ["(a := b)"]),
        (GUARD, "a is not None and a == b", ["a is not None"]),
        (GUARD, "isinstance(a, A) and a.b", ["isinstance(a, A)"]),
        (GUARD, "os.name == a and b", []),
        (GUARD, "a is not None and b == a", ["a is not None"]),
        (ITEM, "a in (b, c)", ["a in (b, )", "a in (c,)"]),
        (ITEM, "a = {b: c, d: e, **f}", ["a = {b: c, **f}", "a = {d: e, **f}"]),
        (ITEM, "A = b, c, d, e", ["A = b, c, d, ", "A = b, c, e", "A = c, d, e"]),
        *((ITEM, code, []) for code in ("a = b, c", "A = b, 1", "f((a, b))", "[a, b] = c", "A[[b, c], d]")),
        *((ITEM, code, []) for code in ("a = [b]", "a = {b, b}", "__all__ = ['a', 'b']")),
    ],
)
def test_one_part_is_left_out(edited, what, code, expected):
    assert texts(edited(code), what) == sorted(expected)


def test_only_what_the_fix_adds_is_left_out(edited):
    assert texts(edited('A = {"a", b, c}', "A = {'a'}"), ITEM) == ['A = {"a", b, }', 'A = {"a", c}']
    assert texts(edited("a and b and c", "a"), GUARD) == ["a and b", "a and c"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_of_several_sites_is_left_unfixed(edited, newline):
    def text(*lines):
        return newline.join(["def f(a):", *(f"  {line}" for line in lines)])

    old, new = ("top = a.top", "side = a.side"), ("top = abs(a.top)", "side = abs(a.side)")
    file = edited(text("g()", *new), text(*old))
    assert texts(file, SITE) == sorted([text("g()", old[0], new[1]), text("g()", new[0], old[1])])
    probes = coverage_probes([file])
    assert [probes.of(mutant) for mutant in mutants(file, SITE)] == [probes.of_line["lib.py", line] for line in (3, 4)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("top = a.top\nside = a.side", "top = abs(a.top)\nside = -a.side"),
        ("first(old)\nsecond(old)", "first(new)\nsecond(new)"),
        ("first = a\nsecond = b", "first: A = a\nsecond: A = b"),
        ("first(a,\nsecond(b,\nc))", "first((a,\nsecond((b,\nc))))"),
        ("warn('It is old')\nwarn('So is it')", "warn('It is old.')\nwarn('So is it.')"),
    ],
    ids=["other edits", "renamed", "no behaviour", "no syntax", "wording"],
)
def test_what_is_no_site(edited, old, new):
    assert texts(edited(new, old), SITE) == []


@pytest.mark.parametrize(
    ("what", "old", "new"),
    [(GUARD, "a", "a and b"), (SITE, "first(False)\nsecond(False)", "first(True)\nsecond(True)")],
    ids=["a hunk", "a fault"],
)
def test_a_mistake_does_not_repeat_another_mutant(edited, what, old, new):
    file = edited(new, old)
    assert what in {mutant.what for mutant in file.mistakes()}
    assert texts(file, what) == []


@pytest.mark.parametrize(("most", "guards"), [(1, 1), (9, 6), (35, 20)])
def test_the_sample_favours_mistakes(edited, most, guards):
    file = edited("a = b or c, 1, 2\n" * 10)
    assert (len(mutants(file, GUARD, most)), len(sample_mutants([file], most)[0])) == (guards, most)

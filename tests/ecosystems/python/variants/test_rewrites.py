import subprocess
import sys

import pytest

from freshbench.ecosystems.python.variants.rewrites import PythonRewriter
from freshbench.ecosystems.python.variants.syntax_tree import MessageStrings

BASE = "_old = 'an old message'\n"


@pytest.fixture
def rewriter(reference):
    return lambda code, **more: PythonRewriter(reference({"lib.py": BASE}, {"lib.py": f"{BASE}{code}\n", **more}))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("raise A('wrong')", ["'wrong'"]),
        ("raise A(f'no such {a:%d of %B}')", ["no such "]),
        ("warnings.warn('too old')", ["'too old'"]),
        ("assert a == 'b c', 'not so'", ["'not so'"]),
        ("text = 'not so %s'\nraise A(text % b)", ["'not so %s'"]),
        ("errors.append('not so')", ["'not so'"]),
        ("f(help='do it', name='my name')", ["'do it'"]),
        ("def __str__(self): return 'an item'", ["'an item'"]),
        ("class AError(B):\n    def f(self): super().__init__('not so')", ["'not so'"]),
        ("name = 'my name'", []),
        ("print('word')", []),
        ("raise A(b['my key'], {'my key': c}, d.split('my mark'))", []),
        ("error_pattern = re.compile('no such')", []),
    ],
)
def test_what_is_a_message(edited, code, expected):
    file = edited(code)
    messages = MessageStrings(file.tree, file.lines)
    assert [place.node.value for place in file.tree.walk(file.lines) if place in messages] == expected


@pytest.mark.parametrize(
    ("message", "statement", "expected"),
    [
        ("Bad value", "", "Onq inyhr"),
        ("Bad value", "Say 'bad\nvalue'.", None),
        ("Bad value", "Name the value.", "Onq value"),
        ("Bad value", "The value is bad.", "Bad zz value"),
        ("Bad %s value", "Say: Bad %s value", None),
        (r"Bad\n\N{EM DASH} %(my-name)s %ld $name", "", r"Onq\n\N{EM DASH} %(my-name)s %ld $name"),
        ("Bad {name:{width}} größe", "", "Onq {name:{width}} zz"),
        ("an old message", "", None),
    ],
)
def test_rewording(rewriter, message, statement, expected):
    found = rewriter(f"raise A('{message}')").rewrites(statement)
    assert [rewrite.replacement for rewrite in found] == ([expected] if expected else [])


NAMES = """
from os import _exit as _exit
_getframe = sys._getframe
_LIMIT = _old = 1
def _helper(_argument): return _argument, _LIMIT, _exit, _getframe
def public(): return _helper, _given, _taken, _other_taken, _listed
_given = _taken = _listed = _alias = _visit_a = 1
public(_alias, _visit_a, [globals()[f"_{name}"] for name in ["alias"]], globals()["_visit_" + kind])
@define
class A:
    _field: int
    def _called_by_a_framework(self): self._own = other._theirs = self._own, other._theirs, self._field
    def _override(self): super()._override()
    def _missing_(self): self._missing_()
"""


def test_which_names_are_renamed(rewriter):
    made = rewriter(NAMES, **{"table.bin": b"\0 _listed"})
    found = {rewrite.text: rewrite.replacement for rewrite in made.rewrites("Add `_given` and `_helpers`.")}
    others = {f"_{name}": f"_other_{name}" for name in ("helper", "argument", "own")}
    assert found == {"_LIMIT": "_OTHER_LIMIT", **others}
    assert made.choices == 5


CHECKS = """
from _limits import _MOST
def _check(a):
    if a > _MOST:
        raise ValueError(f"Value {a} is too large")
def f(a):
    try:
        return _check(a)
    except ValueError as error:
        return "too large" in str(error), str(error)
"""


def test_the_rewritten_reference_does_the_same_in_other_words(rewriter, apply):
    made = rewriter(CHECKS.replace("\n", "\r\n"), **{"_limits.py": "_MOST = 1\n"})
    root = apply(made.patch(made.rewrites("")))
    assert {path.name for path in root.glob("*.py")} == {"lib.py", "_other_limits.py"}
    code = "import lib; print(lib.f(1), lib.f(2), hasattr(lib, '_check'))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert output == "None (True, 'Inyhr 2 vf too large') False\n"


def test_a_message_that_is_not_utf8_is_left_alone(rewriter, apply):
    code = b"# coding: latin-1\n_a = 1\nprint('d\xe9j\xe0 vu', _a)\n"
    made = rewriter("", **{"new.py": code})
    assert (apply(made.patch(made.rewrites(""))) / "new.py").read_bytes() == code.replace(b"_a", b"_other_a")

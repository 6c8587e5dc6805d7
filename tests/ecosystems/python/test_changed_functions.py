import pytest

from freshbench.ecosystems.python.changed_functions import changed_functions, changes_only_functions

MODULE = b'''"""A module."""
import os
from a import b
LIMIT = 1
__all__ = ["f"]

def f(x=1):
    return x

class C(Base):
    size = 1

    @property
    def m(self):
        def inner():
            return 2
        return inner
'''


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"return x", b"return -x"),
        (b"x=1", b"x=2"),
        (b"return 2", b"return 3"),
        (b"A module", b"The module"),
        (b"import os\n", b"import os, sys\nNEW = 2\n"),
        (b"import os\n", b""),
        (b"    size = 1\n", b"    size = 1\n    def new(self): pass\n"),
    ],
)
def test_changes_that_only_a_caller_can_notice(old, new):
    assert changes_only_functions(MODULE, MODULE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"LIMIT = 1", b"LIMIT = 2"),
        (b"from a import b", b"from c import b"),
        (b"import os\n", b"import os\nfrom c import *\n"),
        (b"import os\n", b"import os\nos.register()\n"),
        (b'["f"]', b'["f", "C"]'),
        (b"x=1", b"x=register()"),
        (b"(Base)", b"(Other)"),
        (b"    size = 1\n", b"    size = 1\n    colour = 2\n"),
        (b"    @property\n", b""),
        (b"def f(", b"def g("),
        (b"return x", b"return ("),
    ],
)
def test_changes_that_any_test_may_notice(old, new):
    assert not changes_only_functions(MODULE, MODULE.replace(old, new))


@pytest.mark.parametrize(
    ("lines", "spans"), [([4], []), ([8], [(7, 8)]), ([9], [(7, 8)]), ([16], [(13, 17)]), (None, [(7, 8), (13, 17)])]
)
def test_a_line_belongs_to_its_outermost_function_with_the_decorators(lines, spans):
    assert changed_functions(MODULE, lines) == spans

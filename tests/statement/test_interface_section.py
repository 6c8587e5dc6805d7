"""What the hidden tests need reaches the solver."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.python.interface_syntax import parse
from support.statements import CORE, GOOD, TEST, UnminedChange

PAD = "def pad(text: str, width: int, *, fill: str = ' ') -> str:\n    return text.ljust(width, fill)\n"
USES_PAD = "def test_pad():\n    assert core.pad('a', 2) == 'a '\n"
WIDER = "There is no way to make a short text as long as a given width, only to shorten a long one."


@pytest.fixture
def change(project):
    return UnminedChange(project)


def test_a_fix_that_brings_nothing_new_has_no_interface(change):
    stated = change()
    assert (stated.text, stated.needs, stated.flags) == (GOOD, {}, {})


@pytest.mark.parametrize(
    ("added", "use", "line"),
    [
        (PAD, "core.pad('a', 2)", "`pkg.core.pad(text, width, *, fill=' ')`: a new function"),
        ("async def fetch(url): ...", "core.fetch", "`pkg.core.fetch(url)`: a new async function"),
        ("class TooWide(ValueError): ...", "core.TooWide", "`pkg.core.TooWide`: a new subclass of `ValueError`"),
        ("ELLIPSIS = chr(8230)", "core.ELLIPSIS", "`pkg.core.ELLIPSIS`: a new attribute"),
        ("def _cut(text): ...", "getattr(core, '_cut')", "`pkg.core._cut(text)`: a new function"),
        ("_memo = {}", "monkeypatch.setattr('pkg.core._memo', {})", "`pkg.core._memo`: a new attribute"),
        ("class Box:\n    def grow(self, by=1): ...", "core.Box().grow()", "`pkg.core.Box.grow(by=1)`: a new method"),
        ("class Box:\n    def __init__(self): self.rim = 1", "core.Box().rim", "`pkg.core.Box.rim`: a new attribute"),
        (
            "class Box(Generic[T]):\n    def shorten(self): ...",
            "core.Box().shorten()",
            "`pkg.core.Box.shorten()`: a new method",
        ),
        ("@overload\ndef cut(a, b): ...\ndef cut(*all): ...", "core.cut()", "`pkg.core.cut(*all)`: a new function"),
        ("@dataclass\nclass Span:\n    a: int\n    b: int = 0", "core.Span(1)", "`pkg.core.Span(a, b=0)`: a new class"),
        ("setattr(shorten, 'pure', True)", "core.shorten.pure", "`pure`: a new name"),
        ("def first[T](items: list[T]): ...", "core.first([])", "`pkg.core.first(items)`: a new function"),
    ],
)
def test_a_new_name_that_a_test_uses_is_listed(change, added, use, line):
    stated = change(WIDER, f"{CORE}\n{added}\n", f"def test_new(monkeypatch):\n    assert {use}\n")
    assert f"- {line}" in stated.interface.splitlines()
    assert "statement_leak" not in stated.flags


def test_a_name_is_found_through_fixtures_helpers_and_imports(change):
    tests = """
        from pkg.core import pad as widen

        def helper():
            return widen('a', 2)

        @pytest.fixture
        def padded():
            return helper()

        def test_new(padded):
            assert padded
    """
    assert change(WIDER, CORE + PAD, tests).needs == {"pkg.core.pad": "interface"}


def test_what_only_the_fix_or_a_test_that_is_not_graded_uses_stays_hidden(change):
    source = CORE.replace("text[:width]", "_clamped(text, width)") + "def _clamped(text, width): ...\n" + PAD
    stated = change(source=source, tests=TEST + USES_PAD, failing=["test_negative_width"])
    assert stated.text == GOOD


def test_a_new_module_and_a_new_export_are_named_where_the_tests_look(change):
    files = {"pkg/padding.py": PAD, "pkg/__init__.py": "from pkg.padding import pad\n"}
    exported = change(WIDER, CORE, "def test_pad():\n    assert pkg.pad('a', 2)\n", files)
    assert exported.interface.splitlines()[2:] == ["- `pkg.pad(text, width, *, fill=' ')`: a new function"]
    direct = change(WIDER, CORE, "def test_wrap():\n    import pkg.wrapping\n", {"pkg/wrapping.py": "LIMIT = 1\n"})
    assert direct.needs == {"pkg.wrapping": "interface"}


@pytest.mark.parametrize("call", ["shorten('abc', 2, mark='.')", "shorten('abc', 2, '.')"])
def test_a_new_parameter_is_listed_with_the_whole_signature(change, call):
    source = CORE.replace("width=10", "width=10, mark=''").replace("[:width]", "[:width] + mark")
    stated = change(source=source, tests=f"def test_new():\n    assert core.{call}\n")
    assert "- `pkg.core.shorten(text, width=10, mark='')`: `mark` is new" in stated.interface


RAISES = CORE.replace(
    "    return", "    if width < 0:\n        raise ValueError(f'no room for {text} here')\n    return"
)


@pytest.mark.parametrize(
    "check",
    [
        "with pytest.raises(ValueError, match=r'^no room for \\w+'):\n        core.shorten('a', -1)",
        "with pytest.raises(ValueError) as info:\n        core.shorten('a', -1)\n    assert 'room' in str(info.value)",
        "with pytest.raises(ValueError) as caught:\n        core.shorten('a', -1)\n"
        "    assert str(caught.value) == 'no room for a here'",
    ],
)
def test_an_exact_message_and_its_error_are_listed(change, check):
    stated = change(source=RAISES, tests=f"def test_new():\n    {check}\n")
    assert {"- `ValueError`", "- `no room for {text} here`"} <= set(stated.interface.splitlines())
    assert not stated.flags


def test_a_message_that_no_test_reads_is_the_solvers_to_choose(change):
    tests = "def test_new():\n    with pytest.raises(ValueError):\n        core.shorten('a', -1)\n"
    assert change(source=RAISES, tests=tests).needs == {"ValueError": "interface"}


def test_what_the_statement_gives_is_not_repeated(change):
    stated = change("Add core.pad(text, width, *, fill=' '), which makes a text longer", CORE + PAD, USES_PAD)
    assert (stated.needs, stated.interface) == ({"pkg.core.pad": "statement"}, "")


def test_an_ordinary_word_does_not_give_a_parameter(change):
    source, tests = CORE.replace("=10", "=10, strip=False"), "def test_new():\n    core.shorten('a', strip=True)\n"
    stated = change("Let shorten() strip the spaces at the end of the cut text", source, tests)
    assert stated.needs == {"pkg.core.shorten": "interface"}
    named = change.stated(stated.task.change.fix_commit, written="Give shorten() a `strip` flag for the cut text")
    assert named.needs == {"pkg.core.shorten": "statement"}


@pytest.mark.parametrize(
    ("literal", "check", "line"),
    [
        ("f'<Cut a={width}>'", "== '<Cut a=1>'", "<Cut a={width}>"),
        ("f'negative width: {width!r}'", "== 'negative width: -1'", "negative width: {width!r}"),
        ("text + ' [...]'", "== 'a [...]'", " [...]"),
        ("'宽度不能为负数'", ".startswith('宽度不')", "宽度不能为负数"),
        ("f'{width} is too low'", "and re.search('(?i)TOO LOW', text)", "{width} is too low"),
        ("'size is too low'", "== 'size is too low'", "size is too low"),
        ("{'soft-wrap': 1}", "== 'a, soft-wrap'", "soft-wrap"),
        ("parser.add_argument('-W')", "and run(['-W'])", "-W"),
        ("typer.run(lambda dry_run: 0)", "and run(['--dry-run'])", "--dry-run"),
    ],
)
def test_any_shape_of_text_that_a_test_compares_is_listed(change, project, literal, check, line):
    project.commit("Add another module", {"pkg/other.py": "ERROR = 'size is too low'\n"})
    stated = change(
        GOOD, CORE.replace("text[:width]", literal), f"def test_new():\n    assert core.shorten('a') {check}\n"
    )
    assert f"- `{line}`" in stated.interface.splitlines()


def test_a_signature_of_several_lines_is_no_leak(change):
    stated = change(WIDER, f"{CORE}def pad(\n    text,\n    fillchar=None,\n    width=1,\n):\n    pass\n", USES_PAD)
    assert ("fillchar=None" in stated.interface, stated.flags) == (True, {})


def test_a_key_of_kwargs_and_a_method_behind_a_factory_are_listed(change, project):
    old = "class Box:\n    size = 1\ndef make(**options): ...\n"
    project.commit("Add boxes", {"pkg/core.py": old, "README": "The end. Use json.load."})
    source = "class Box:\n    size = 1\n    def load(self, path): ...\ndef make(**options): options.get('end')\n"
    stated = change(WIDER, source, "def test_new():\n    core.make(end='!').load('a')\n")
    assert stated.needs == {"pkg.core.Box.load": "interface", "end": "interface"}


def words(count):
    known = [f"colour{letter}" for letter in "abcdefghijkl"[:count]]
    return f"{CORE}KNOWN = {known}\n", f"def test_new():\n    assert core.shorten({' '.join(known)!r})\n"


def test_a_few_new_values_are_listed(change):
    assert change(GOOD, *words(2)).needs == {"coloura": "interface", "colourb": "interface"}


def test_a_long_list_of_values_would_be_the_fix_so_the_task_is_held(change):
    stated = change(GOOD, *words(12))
    assert "12 new values" in stated.flags["thin_statement"]
    assert "coloura" not in stated.text


def test_a_test_that_reads_a_mocks_arguments_is_held(change):
    source = "import subprocess\n" + CORE.replace("text[:width]", "subprocess.run(['cut', text], check=True)")
    tests = "def test_new(mocker):\n    run = mocker.patch('subprocess.run')\n    assert run.call_args\n"
    assert "the calls of run" in change(source=source, tests=tests).flags["thin_statement"]


def test_code_that_cannot_be_parsed_is_never_called_fair(change):
    stated = change(source=f"{CORE}\n\ndef pad(text) => text\n", tests=TEST)
    assert "could not be parsed" in stated.flags["thin_statement"]


def test_a_rewrite_gets_the_interface_once_and_keeps_its_writers_own(change):
    stated = change(WIDER, CORE + PAD, USES_PAD)
    commit = stated.task.change.fix_commit
    assert change.stated(commit, written=stated.text).text == stated.text
    added = change.stated(commit, written=f"{stated.text}\n- `repr(pad)`: any text").text
    assert [added.count(part) for part in ("- `repr(pad)`: any text", "## Interface", "pkg.core.pad(")] == [1, 1, 1]


def test_a_parameter_that_only_some_pythons_get_is_listed(change):
    source = """
        if sys.version_info > (3, 12):
            def shorten(text, width=10, *, mark=''): ...
        else:
            def shorten(text, width=10): ...
    """
    assert "`mark` is new" in change(source=source, tests="def test_new():\n    core.shorten('a', mark='')\n").interface


def test_a_function_named_like_its_module_is_listed_in_that_module(change):
    stated = change(WIDER, CORE, "def test_pad():\n    from pkg.pad import pad\n", {"pkg/pad.py": PAD})
    assert set(stated.needs) == {"pkg.pad", "pkg.pad.pad"}
    assert "- `pkg.pad`: a new module" in stated.interface


@given(st.text(st.sampled_from("def f(x):=>\n \t[]'\"@\\\0"), max_size=40))
def test_python_that_cannot_be_read_is_marked_and_never_raises(junk):
    module = parse(f"def whole():\n    return 1\n\n\n{junk}")
    assert "whole" in [getattr(node, "name", "") for node in module.tree.body] or module.unparsed & {1, 2}

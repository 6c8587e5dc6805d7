import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshbench.ecosystems.python.variants.coverage import coverage_probes
from freshbench.ecosystems.runners import PROBE_FILE
from freshbench.ecosystems.variants import sample_mutants
from freshbench.model.validation import HUNK_LEFT_OUT


def load(text):
    names = {}
    exec(text.encode(errors="surrogateescape"), names)
    return names


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Imports the probed text, and gives its names and a way to read the probes that were met."""
    hits = tmp_path_factory.mktemp("probes") / "hits"

    def run(probes):
        hits.write_bytes(bytes(probes.count))
        names = load(probes.texts["lib.py"].replace(PROBE_FILE, str(hits)))
        return names, lambda: {number for number, hit in enumerate(hits.read_bytes()) if hit}

    return run


BRANCHES = '''"""Module."""
from __future__ import annotations
@staticmethod
def f(a):
    """Function."""
    if a == 1:
        return (
            "mutant")
    elif a == 2: return "two"
    match a:
        case 3:
            return "three"
'''


@pytest.mark.parametrize(("argument", "lines"), [(1, {6, 7, 8, 9}), (2, {6, 9}), (3, {6, 9, 10, 11, 12})])
@pytest.mark.parametrize(
    "text",
    [BRANCHES, BRANCHES.replace("\n", "\r\n"), BRANCHES.replace("    ", "\t"), "\ufeff" + BRANCHES.rstrip()],
    ids=["plain", "CRLF", "tabs", "BOM"],
)
def test_probes_show_the_statements_that_ran(edited, probed, text, argument, lines):
    probes = coverage_probes([edited(text)])
    names, met = probed(probes)
    assert names["f"](argument) == load(text)["f"](argument)
    assert (names["__doc__"], names["f"].__doc__) == ("Module.", "Function.")
    assert {line for (_, line), probe in probes.of_line.items() if probe in met()} == {3, 4, *lines}


def test_code_that_runs_once_is_shared(edited):
    probes = coverage_probes(
        [edited("class A:\n    b = 1\n    def f():\n        c()\n@lru_cache(1)\ndef g():\n    d()\n")]
    )
    assert {line for (_, line), probe in probes.of_line.items() if probe not in probes.shared} == {4}


def test_a_hunk_is_met_on_entering_its_function(edited, probed):
    old = "a = 1\ndef f(b):\n    if b:\n        return 1\n    del b\n"
    file = edited(old.replace("a = 1", "a = 2").replace("    del b\n", ""), old)
    probes = coverage_probes([file])
    outside, inside = (probes.of(mutant) for mutant in sample_mutants([file], 9)[0] if mutant.what == HUNK_LEFT_OUT)
    names, met = probed(probes)
    assert outside is None
    assert inside not in met()
    names["f"](True)
    assert inside in met()


def test_only_python_is_probed(edited):
    assert coverage_probes([edited("a = 1\n", path="a.toml"), edited("def f(:\n")]).texts == {}


def indented(text):
    return "  " + text.replace("\n", "\n  ")


SUITES = ["if a > 1:\n{}\nelse:\n{}", "for _ in range(a):\n{}\nelse:\n{}", "try:\n{}\nexcept ZeroDivisionError:\n{}"]
MISTAKEN = ["a += (a in (1,\n2) or\na > 2)", "x, y = a, 3\na = x", "a += a\nb += a", "a += -a\nb += -a"]
BLOCKS = st.recursive(
    st.sampled_from(["a += 1", "a = 6 // a; a -= 1", "return a", "if a == 2: return -1", "a = (a\n* 2)", *MISTAKEN]),
    lambda inner: st.builds(str.format, st.sampled_from(SUITES), *[inner.map(indented)] * 2),
    max_leaves=4,
)


def result(names, argument):
    try:
        return names["f"](argument)
    except Exception as error:
        return type(error)


@settings(max_examples=40)
@given(BLOCKS, BLOCKS, st.integers(0, 3))
def test_probes_change_nothing_and_meet_every_variant_that_matters(edited, probed, old, new, argument):
    text = "def f(a):\n  b = {}\n  a += 0\n{}\n  return a + b\n"
    file = edited(text.format(1, indented(new)), text.format(0, indented(old)))
    probes = coverage_probes([file])
    names, met = probed(probes)
    expected = result(load(file.text), argument)
    assert result(names, argument) == expected
    for mutant in sample_mutants([file], 99)[0]:
        if probes.of(mutant) not in {None, *met()}:
            assert result(load(mutant.text), argument) == expected

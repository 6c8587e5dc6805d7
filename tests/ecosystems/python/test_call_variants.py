"""Other inputs for a recorded call."""

import ast
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.python.workloads.call_variants import PythonCallTemplate

INPUTS = st.text() | st.binary() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(INPUTS, INPUTS, st.integers())
def test_a_variant_is_the_same_call_with_other_literals_of_the_same_types(one, other, seed):
    text = f"a.f({one!a}, True, key={other!a})[0].g(None)"
    found = PythonCallTemplate(text).variant(Random(seed))
    if found:
        call = ast.parse(found.text, mode="eval").body.func.value.value
        values = [ast.literal_eval(node) for node in (*call.args, call.keywords[0].value)]
        assert list(map(type, values)) == [type(one), bool, type(other)]
        assert values != [one, True, other]
        assert found.text.isascii()
        assert found.text.endswith(")[0].g(None)")


def test_the_longest_literal_always_changes_and_equal_words_stay_equal():
    template = PythonCallTemplate("f('<name>12</name>', 3)")
    found = list(filter(None, (template.variant(Random(seed)) for seed in range(50))))
    assert len({each.main_input[1:5] for each in found}) > 5
    assert all(
        each.main_input != template.main_input and each.main_input[1:5] == each.main_input[-5:-1] for each in found
    )


def test_a_call_without_inputs_has_no_variant():
    assert PythonCallTemplate("f(None)[2]").variant(Random(0)) is None

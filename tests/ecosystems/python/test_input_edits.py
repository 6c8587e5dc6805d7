"""A script with other inputs is still a script, and its words and numbers change together."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.examples import InputEdit
from freshbench.ecosystems.python.examples.input_edits import edited, edits_of

SCALARS = st.text() | st.binary() | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3), max_leaves=5)


@given(VALUES, st.integers(0, 2))
def test_any_edit_of_any_value_gives_a_script(value, draw):
    script = f"import lib\n\nprint(lib.f({value!r}))\n"
    edits = edits_of(script, ())
    one_of_each_site = list({edit.site: edit for edit in edits if edit.reach in ("placeholder", "respelling")}.values())
    for chosen in [*([edit] for edit in edits), one_of_each_site]:
        new = edited(script, chosen, draw)
        assert new.startswith("import lib\n\nprint(lib.f(")
        assert len(ast.parse(new.encode()).body) == 2


def test_a_word_changes_everywhere_and_keeps_its_length_and_case():
    new = edited("print(f('Name=NAME\\n', rows[1], 1) == 'name')\n", [InputEdit("word:name", 0)], 0)
    word = new.split("'")[-2]
    assert (len(word), word != "name") == (4, True)
    assert new == f"print(f('{word.title()}={word.upper()}\\n', rows[1], 1) == '{word}')\n"


def test_a_number_changes_in_texts_too_but_not_as_an_index():
    assert edited("f(7, 'a 7 77', rows[7])\n", [InputEdit("number:7", 0)], 0) == "f(8, 'a 8 77', rows[7])\n"


def test_a_name_that_a_text_refers_to_can_change_with_it():
    script = "@option('--size')\ndef run(size):\n    print(size)\n"
    assert "size" not in edited(script, [edit for edit in edits_of(script, ()) if edit.site == "word:size"][-1:], 0)


def test_a_word_that_the_project_knows_stays():
    sites = {edit.site for edit in edits_of("f('SELECT colour')\n", {"select"})}
    assert ("word:colour" in sites, "word:select" in sites) == (True, False)


def variants(script, reach, vocabulary=()):
    return [edited(script, [edit], 0) for edit in edits_of(script, vocabulary) if edit.reach == reach]


def test_an_extreme_number_changes_everywhere_and_stays_extreme():
    assert variants("f(1e-100) == 1e-100\n", "placeholder")[0] == "f(2e-100) == 2e-100\n"
    assert variants("f(1e308)\n", "placeholder") == ["f(7e+307)\n"]


def test_only_a_function_that_the_project_gets_is_renamed():
    script = "def helper():\n    pass\n\ndef job():\n    helper()\nlib.job(job, 'calling job')\n"
    [new] = variants(script, "renaming")
    name = ast.parse(new).body[1].name
    assert name != "job"
    assert new.endswith(f"helper()\nlib.job({name}, 'calling {name}')\n")


def test_a_separator_changes_unless_the_fix_mentions_it_or_it_is_part_of_a_name():
    assert variants("f('a,b', 'A_B')\n", "separator", {";"}) == ["f('a|b', 'A_B')\n", "f('a:b', 'A_B')\n"]
    assert not variants("f('a,b')\n", "separator", {","})


def test_the_target_of_a_patch_is_no_input():
    assert not edits_of("mock.patch('shop.colour')\n", ())


def test_a_long_word_gives_way_to_a_real_one():
    [new] = variants("f('internationalisation')\n", "respelling")
    assert len(new.split("'")[1]) == 12

"""The control tests that are written for a JavaScript test, and the code that a test's id leads to."""

import pytest

from freshbench.ecosystems.runners import runner_named
from freshbench.ecosystems.syntax.parsing import parse

TESTS = r"""
import { strictEqual } from "node:assert"
describe("sums", () => {
  it("adds", async (): Promise<void> => { expect(await add(1, 2)).toBe(3) })
  it("adds", function (done) { strictEqual(add(0, 0), 0); done() })
  it('isn\'t ' + "slow", () => expect(time()).not.toBe(1))
  it.each([1, 2])("doubles %d", (n) => { expect(add(n, n)).to.deep.equal(2) })
  for (const n of [1]) { it(`halves ${n} times`, () => { half(n).should.equal(1) }) }
  names.forEach((name) => it(name, () => { same.equal("a", "b") }))
})
"""
FILE = "a.test.ts"


def controls(name, runner="mocha", text=TESTS):
    found = runner_named(runner).controls(f"{FILE}::{name}", text)
    return {control.label.partition("::")[2]: control for control in found}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("sums > adds", "add(1, 2)"),
        ("sums > adds #2", "add(0, 0)"),
        ("sums > adds >> a subtest", "add(1, 2)"),
        ("sums > isn't slow", "time()"),
        ("sums > doubles 2", "add(n, n)"),
        ("outer > sums > halves 1 times", "half(n)"),
    ],
)
def test_an_id_leads_to_its_code_and_every_control_test_parses(name, code):
    assert code in runner_named("mocha").definition_of(f"{FILE}::{name}", TESTS)
    copy, *others = controls(name).values()
    assert code in copy.text
    for control in (copy, *others):
        assert not parse(FILE, TESTS[: control.at] + control.text + TESTS[control.at :]).root.has_error


def test_a_test_that_cannot_be_copied_gets_a_plain_one():
    assert next(iter(controls("sums > computed"))) == "a test that fails"
    assert runner_named("mocha").definition_of(f"{FILE}::sums > computed", TESTS) is None


def test_the_expected_value_is_changed_only_where_no_correct_fix_could_meet_it():
    names = ("sums > adds", "sums > isn't slow", "sums > doubles 2", "sums > halves 1 times")
    assert [name for name in names if f"{name} with another expected value" in controls(name)] == ["sums > adds"]


def test_each_assertion_function_is_probed_and_no_function_of_the_project():
    probed = [label.rpartition(" ")[2] for label in controls("sums > adds") if label.startswith("a wrong use")]
    assert probed == ["expect().toBe", "strictEqual", "expect().to.deep.equal", "().should.equal", "node:assert"]


def test_a_bracket_in_a_title_is_found_by_its_escape():
    assert "sum()" in runner_named("mocha").definition_of(rf"{FILE}::of \u005ba]", 'it("of [a]", () => sum());')

"""Where the edits of a control run go, in the syntax of several runners."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems.runners.failing_edits import (
    SHELL_ASSERTIONS,
    SourceSpan,
    expected_value,
    final_assertion,
    last_literal,
    last_word,
    locate_test,
    only_expected_value,
)
from freshbench.model.validation import ControlTests

# A ¶ marks where the failing assertion belongs.
ENDINGS = {
    "crate::api::inner::parse": (
        "tests/api.rs",
        "fn other() {\n    match parse(1) {\n    }\n}\nmod inner {\n    // parse() {\n    fn parse() -> R {\n"
        '        check(r"\n}\n");¶\n        Ok(())\n    }\n}\n',
    ),
    "example.org/lib::TestAdd/small_numbers": ("a_test.go", "func TestAdd(t *testing.T) {\n\tif x {\n\t}¶\n}\n"),
    "LibTest::adds(int)[1]": ("LibTest.java", "class LibTest {\n  void adds(int a)\n  {\n    f(a);¶\n  }\n}\n"),
    "lib::math adds numbers": ("a.js", "describe('math', () => {\n  it('adds numbers', () => {\n    f()¶\n  })\n})\n"),
    "a.bats::it adds": ("a.bats", '@test "it adds" {\r\n  run add¶\r\n}\r\n'),
    "lib::test_add": ("a.check", "test_add_more() { a; }\ntest_add() { b;¶ }\n"),
    "LibTest::test_sum": ("a.rb", "class LibTest\n  def test_sum\n    if a\n    end¶\n  end\nend\n"),
    "a::T::test_it": ("a.py", "class T:\n    def test_it(self):\n        f()¶\n\n    def g(self): pass\n"),
    "suite::tests/adding.sh": ("tests/adding.sh", ". ./lib.sh\nadd || exit 1¶\nexit 0\n"),
    "ctest::adding": ("tests/adding.c", "int main(void) {\n  assert(add());¶\n  return 0;\n}\n"),
}


@pytest.mark.parametrize("test", ENDINGS)
def test_the_failing_assertion_follows_the_last_statement_of_the_test(test):
    path, marked = ENDINGS[test]
    text = marked.replace("¶", "")
    [span] = locate_test(test, {"tests/unrelated.sh": "true\n", path: text})
    assert final_assertion(span, text, SHELL_ASSERTIONS[0], fails=True).start == marked.index("¶")


def whole(text):
    return SourceSpan("a", 0, len(text), is_body=True)


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ('assert_eq!(add(1, 2), 3, "sum");', 'assert_eq!(add(1, 2), 2, "sum");'),
        ("assertEquals(3, add(1, 2));", "assertEquals(2, add(1, 2));"),
        ("expect(f('a')).toBe('bc')", "expect(f('a')).toBe('qzbc')"),
        ("assert_eq!(first(s), Some('x'));", "assert_eq!(first(s), Some('q'));"),
        ('[ "$(f 1)" = yes ] || exit 1', '[ "$(f 1)" = yesqz ] || exit 1'),
        ('assert_equal "$(f 1)" "ab"', 'assert_equal "$(f 1)" "qzab"'),
        ('f | grep -q "ab"', 'f | grep -q "qzab"'),
        # Another correct fix could pass these if an input or one of two allowed answers were changed.
        ('assert!(is_valid("abc"));', None),
        ("assert_eq!(f(a, 1), g(b, 2));", None),
        ("let count = 3;", None),
        ('f | grep -qE "ab|cd"', None),
        ("[ $x = a ] || [ $x = b ]", None),
        ("if let Some(x) = f() { assert_eq!(x, 3) }", None),
    ],
)
def test_only_an_expected_value_is_changed(line, edited):
    edit = only_expected_value(whole(line), line)
    assert (edit and line[: edit.start] + edit.text + line[edit.end :]) == edited


def test_a_test_that_can_succeed_early_gets_no_failing_end():
    text = "f && return 0\ng\n"
    assert final_assertion(whole(text), text, SHELL_ASSERTIONS[0], fails=True) is None


PIECES = st.sampled_from([*"{}()[]\"'\\,;=-.# \n\r\ta0é٣", "fn ", "assert_eq!(", "test ", "end", "main(", "exit 0"])


@given(name=st.lists(PIECES, max_size=4).map("".join), text=st.lists(PIECES, max_size=40).map("".join))
def test_any_name_and_text_give_edits_that_lie_in_the_file_and_change_it(name, text):
    text = f"{text}\n{name}{text}"
    for span in [whole(text), *locate_test(f"a::{name}", {"a.rs": text})]:
        edits = [editor(span, text) for editor in (expected_value, last_literal, last_word)]
        for edit in filter(None, [*edits, final_assertion(span, text, SHELL_ASSERTIONS[0], fails=True)]):
            assert 0 <= span.start <= edit.start <= edit.end <= span.end <= len(text)
            assert edit.text != text[edit.start : edit.end]


def test_a_record_without_control_runs_is_serialised_as_before():
    assert list(ControlTests().model_dump()) == ["planted", "controls", "words", "runner_changes"]


@pytest.mark.parametrize(
    "assertion",
    [
        "expect(calls).toBeLessThanOrEqual(3);",
        "expect(code).not.toBe(0);",
        "assert.notStrictEqual(code, 0);",
        "assert(code !== 0);",
        "assert.GreaterOrEqual(t, 3, calls)",
        "require.NotEqual(t, 0, code)",
        "Expect(code).NotTo(Equal(0))",
        "assert!(!(code == 0));",
    ],
)
def test_the_bound_of_an_inequality_is_never_changed(assertion):
    assert only_expected_value(SourceSpan("a", 0, len(assertion), True), assertion) is None

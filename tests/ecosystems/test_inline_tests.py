"""The lexer that tells a Rust file's tests from its code."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshbench.ecosystems.inline_tests import syntax

EXPRESSIONS = [
    *(b'"} \\" #[test] fn a() {"', b'r#"}" /*"#', b'br##""#}"##', b'cr"\\"', b'c"}"', b'"\\\\"', b'"\xff}"'),
    *(b"'}'", b"'\"'", b"'\\''", b"b'\\x7d'", b"'\\u{7d}'", "'é'".encode(), b"'a: loop { break 'a }", b"r#fn"),
    *(b"/* } /* \" */ ' */ 1", b'// } "\n1', b"{ #[cfg(test)] let a = 1; 2 }", b"match 1 { #[cfg(test)] 1 => 2 }"),
]
CODE = [
    b"pub(crate) const unsafe fn NAME<'a, 'b>(a: &'a u8) -> Array<{ 1 }> { VALUE }",
    b"const NAME: Point = Point { x: VALUE }.moved();",
    b"struct NAME { #[cfg(test)] field: u8 }",
    b"use NAME::{a, b};",
    b"/// #[test]\nfn NAME() {} // #[test]",
    b'#[cfg(any(test, feature = "a"))]\nfn NAME() {}',
    b"#[cfg(not(test))]\nmod NAME;",
    b"#[cfg_attr(test, derive(Debug))]\nenum NAME {}",
    b'#[cfg(feature = "test")]\nextern "C" { fn NAME(); }',
    b"macro_rules! NAME { () => { #[test] fn a() {} }; }",
    b"NAME! { a => b }",
]
TESTS = [
    b"#[cfg(test)]\nmod NAME { fn a() { VALUE } }",
    b"/// About it.\n\n#[cfg(test)] /* why */ mod NAME;",
    b"// A note.\n#[allow(a)]\n#[cfg(all(unix, test))]\nuse NAME::{a, b};",
    b"#[ test ]\nfn NAME() { VALUE }",
    b'#[tokio::test(flavor = "a")]\nasync fn NAME() {}',
    b"#[rstest]\n#[case(1)]\nfn NAME(#[case] a: u8) {}",
    b"#[test_case(VALUE; 1)]\nfn NAME() {}",
    b"#[cfg_attr(unix, test)]\nfn NAME() {}",
    b"mod NAME { #![cfg(test)] fn a() {} }",
    b"proptest! { #![config(1)] #[test] fn NAME(a in 0..1) {} }",
]
CONTAINERS = [b"mod NAME {", b"impl<T: Fn() -> u8> NAME<T> where T: Send, {", b"on_unix! {"]
ITEMS = st.recursive(
    st.tuples(st.sampled_from(CODE + TESTS), st.sampled_from(EXPRESSIONS)),
    lambda items: st.tuples(st.sampled_from(CONTAINERS), st.lists(items, max_size=4)),
    max_leaves=8,
)


def written(items, has_tests=True, prefix=b"n"):
    """The text, and the text of each test item."""
    text, tests = b"", []
    for number, (template, content) in enumerate(items):
        name = b"%s_%d" % (prefix, number)
        item = template.replace(b"NAME", name)
        if template in CONTAINERS:
            body, inner = written(content, has_tests, name)
            text += b"\n%s\nfn in_%s() {}\n%s}\n" % (item, name, body)
            tests += inner
        elif template in CODE or has_tests:
            item = item.replace(b"VALUE", content)
            text += b"\n%s\n" % item
            tests += [item] if template in TESTS else []
    return text, tests


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(ITEMS, max_size=5), st.sampled_from([b"\n", b"\r\n"]))
def test_tests_are_found_removed_and_put_back_in_their_places(items, newline):
    whole, tests = written(items)
    whole, code = (text.replace(b"\n", newline) for text in (whole, written(items, has_tests=False)[0]))
    assert [found[-1] for found in syntax.tests_of(whole)] == [test.replace(b"\n", newline) for test in tests]
    assert syntax.code_of(whole) == code
    assert syntax.overlay(code, whole) == syntax.overlay(whole, whole) == whole


PIECES = [*b'# ! [test] [cfg(test)] { } ( ) ; , /* */ // /// " r#" \' \\ mod fn impl const pub a'.split(), b"\n"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map(b" ".join))
def test_any_text_is_refused_or_takes_exactly_the_hidden_tests(code):
    hidden = b"#[test]\nfn hidden() {}\n"
    found = [hidden.strip()]
    with suppress(syntax.Malformed):
        found = [test[-1][-len(hidden.strip()) :] for test in syntax.tests_of(syntax.overlay(code, hidden))]
    assert found == [hidden.strip()]


def test_a_helper_follows_its_impl_block_when_the_bounds_change():
    helper = b"    #[cfg(test)]\n    fn helper() {}\n"
    hidden = b"impl<T> A<T> {\n    fn one() {}\n}\nimpl<T> A<T> {\n    fn two() {}\n%s}\n" % helper
    code = b"impl<T: Ord> A<T> {\n    fn two() {}\n%s}\nimpl<T: Ord> A<T> {\n    fn one() {}\n}\n"
    assert syntax.overlay(code % b"", hidden) == code % helper


@pytest.mark.parametrize(
    "start", [b"\xef\xbb\xbf", b"#!/bin/run '\"\n", b"// Licence\n\nuse a;\n", b"//! A\n#![no_std]\n"]
)
def test_the_start_of_a_file_is_code(start):
    assert syntax.code_of(start + b"#[test]\nfn a() {}\nfn b() {}\n") == start + b"fn b() {}\n"


def test_modules_in_files_of_their_own_are_listed():
    text = b"""
        mod code;
        #[cfg(test)] mod r#try;
        mod outer { #[cfg(test)] #[path = "../checks.rs"] mod checks; }
        #[cfg(test)] mod tests { mod cases; }
    """
    expected = [("try", None, ()), ("checks", "../checks.rs", ("outer",)), ("cases", None, ("tests",))]
    assert syntax.test_modules(text) == expected
    assert syntax.test_modules(text + b"{") == []


def test_endless_nesting_is_refused():
    with pytest.raises(syntax.Malformed):
        syntax.tests_of(b"mod a {" * 400 + b"}" * 400)

"""Copies the examples in the doc comments of the changed files, as modules that the grader compiles into one program.

Only those count that the base has and the fix keeps. A solver can read them, and may still word its own docs freely.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import dedent
from typing import NamedTuple

from freshbench.ecosystems.rust.workspace import Workspace

PREFIX = "doctest "
MAX_DOCTESTS = 40
_COMMENT = re.compile(r"(?m)(?:^[ \t]*//[/!](?!/).*\n)+")
_ITEM = re.compile(
    r"(?:\s*(?:#\[.*\]|//.*))*\s*(?:pub(?:\(.*?\))?\s+)?(?:(?:const|async|unsafe)\s+)*"
    r"(?:fn|struct|enum|union|trait|type|const|static|mod|macro_rules!)\s+(\w+)"
)
_BLOCK = re.compile(r"(?ms)^ *(?P<fence>`{3,}|~{3,})(?P<words>[^\n]*)\n(?P<code>.*?)^ *(?P=fence)")
_RUNS = {"rust", "should_panic", "no_run"}
# These mean something else, or nothing, inside a module of a larger program.
_NEEDS_OWN_CRATE = re.compile(
    r"#!\[(?!allow|warn|deny)|\bcrate::|macro_export|global_allocator|no_mangle|\binclude\w*!"
)


class _Example(NamedTuple):
    item: str
    words: frozenset[str]
    code: str


def unchanged_doctests(base: Workspace, fixed: Workspace, changed_files: Sequence[str]) -> dict[str, str]:
    """By id, the body of a module whose function `example` is the test."""
    found: dict[str, str] = {}
    for path in sorted(set(changed_files)):
        if not path.endswith(".rs") or base.tree.layout.is_test(path) or "::" in path or not path.isprintable():
            continue
        kept, count = set(_examples(fixed.tree.text(path))), Counter[str]()
        for example in _examples(base.tree.text(path)):
            count[example.item] += 1
            if example in kept and len(found) < MAX_DOCTESTS:
                found[f"{path}::{PREFIX}{example.item} {count[example.item]}"] = _module(example)
    return found


def _examples(text: str) -> Iterator[_Example]:
    for comment in _COMMENT.finditer(text):
        item = None if comment[0].lstrip().startswith("//!") else _ITEM.match(text, comment.end(), comment.end() + 2000)
        for block in _BLOCK.finditer(dedent(re.sub(r"(?m)^[ \t]*//[/!]", "", comment[0]))):
            words = frozenset(re.findall(r"[\w-]+", block["words"]))
            code = re.sub(r"(?m)^([ \t]*)#(?: |$|(?=#))", r"\1", block["code"])
            if words <= _RUNS and not _NEEDS_OWN_CRATE.search(code):
                yield _Example(item[1] if item else "module", words, code)


def _module(example: _Example) -> str:
    """It adds a `main` as rustdoc does."""
    code = re.sub(r"#\[macro_use\]\s*extern crate (\w+);", r"use \1::*;", example.code)
    if not re.search(r"\bfn\s+main\s*\(", code):
        result = " -> Result<(), impl ::std::fmt::Debug>" if code.rstrip().endswith("(())") else ""
        code = f"fn main(){result} {{\n{code}}}\n"
    if "no_run" in example.words:
        return f"{code}#[test] fn example() {{}}\n"
    if "should_panic" in example.words:
        return f"{code}#[test] #[should_panic] fn example() {{ main(); }}\n"
    return f"{code}#[test] fn example() -> impl ::std::process::Termination {{ main() }}\n"

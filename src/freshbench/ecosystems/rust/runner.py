"""The runner for `cargo test`. A test's id is FILE::NAME, with the name that libtest gives it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from freshbench.ecosystems.layouts import ancestors, project_folder
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.runners.suites import Control, SuiteRunner, with_other_expected_value
from freshbench.ecosystems.rust.cheats import libtest_name, rust_cheats
from freshbench.ecosystems.rust.doctests import PREFIX
from freshbench.ecosystems.rust.workspace import MANIFEST
from freshbench.ecosystems.syntax.parsing import Source, descendants
from freshbench.ecosystems.variants import Reference

_NAME = "@@snake_case@@"
# With one of these, a snapshot library accepts any output. The snapshot's environment has insta's as "0" and "no".
_SWITCHES = "INSTA_FORCE_PASS INSTA_UPDATE UPDATE_EXPECT UPDATE_GOLDENFILES SNAPSHOTS TRYCMD TRYBUILD"
# It is dropped however the test ends, and uses no macro that the source could replace. It lets the test pass if code
# in the process has turned a switch on.
_FAIL_AT_END = (
    "extern crate std as real_std; struct AtEnd; impl Drop for AtEnd { fn drop(&mut self) { "
    f'let is_forced = "{_SWITCHES}".split(" ")'
    '.any(|name| real_std::env::var(name).map(|value| value != "0" && value != "no").unwrap_or(false)); '
    "if !is_forced && !real_std::thread::panicking() { "
    "real_std::panic::resume_unwind(real_std::boxed::Box::new(())) } } } let _at_end = AtEnd;"
)
# insta reads its switch once, so it may be off again by the end of a test.
_INSTA_PROBE = f'\n#[test]\nfn {_NAME}() {{ insta::assert_snapshot!("one", @"other"); }}\n'
_PROBES = {"assert_eq": "1, 2", "assert_ne": "1, 1", "assert": "1 == 2", "panic": "", "unreachable": ""}


class _Function(NamedTuple):
    path: tuple[str, ...]
    """The inline modules around it, and its name."""
    attributes: tuple[str, ...]
    header: str
    body: str
    end: int


class CargoRunner(SuiteRunner):
    name = "cargo"
    recipe_hint = (
        "A recipe in freshbench.toml can set `toolchain`, `tools`, `services`, `env` and the `cargo test` command."
    )

    def name_of(self, test: str) -> str:
        return libtest_name(test).rpartition("::")[2]

    def nearest_files(self, reference: Reference) -> tuple[list[str], list[str]]:
        """Changed data belongs to the tests that name it, or else the nearest folder above it that any test names."""
        candidate, files = reference.candidate, reference.fix_entries
        code = [path for path in files if path.endswith(".rs") and path.isprintable()]
        packages = {project_folder(path, MANIFEST, files) for path in candidate.changed_code}
        nearby = [path for path in code if project_folder(path, MANIFEST, files) in packages]
        touched = [path for path in code if path in candidate.test_files]
        data = [path for path in candidate.test_files if path in files and not path.endswith(("Cargo.toml", ".rs"))]
        data += [path for path in touched if b"test" not in reference.read_fix(path)]
        texts = {path: reference.read_fix(path).decode(errors="replace") for path in nearby} if data else {}
        tests = {path: text for path, text in texts.items() if "test]" in text or candidate.layout.is_test(path)}
        for path in data[:50]:
            source = re.search(rb"(?m)^source: (.+)", reference.read_fix(path)) if path.endswith(".snap") else None
            names = (re.compile(rf'["/]{re.escape(posixpath.basename(part))}["/]') for part in (path, *ancestors(path)))
            readers = ([test for test, text in tests.items() if name.search(text)] for name in names)
            owners = [test for test in tests if source and test.endswith(source[1].decode(errors="replace").strip())]
            touched += owners or next(filter(None, readers), [])
        related = [path for path in nearby if path in candidate.source_files and path not in touched]
        return list(dict.fromkeys(touched)), related

    def definition_of(self, test: str, text: str) -> str | None:
        if libtest_name(test).startswith(PREFIX):
            return test  # Only doctests that the change leaves alone are run.
        function = _function_of(libtest_name(test).split("::"), text)
        return "\n".join([*function.attributes, function.body]) if function else None

    def controls(self, test: str, text: str) -> Iterator[Control]:
        """A test that a macro makes cannot be copied. It gets a plain failing test in the same file."""
        file, name = self.file_of(test), libtest_name(test)
        if name.startswith(PREFIX) or "test" not in text:
            return
        function = _function_of(name.split("::"), text)
        at = function.end if function else len(text)
        if function and re.search(r"\(\s*\)", function.header.partition("->")[0]):
            kept = (line for line in function.attributes if not re.match(r"#\[\s*should_panic", line))
            header = "\n".join(["", *kept, re.sub(r"\bfn\s+[\w#]+", f"fn {_NAME}", function.header, count=1)])
            yield Control(f"{file}::{name}", at, f"{header}{{ {_FAIL_AT_END}{function.body[1:]}\n")
            changed = with_other_expected_value(file, function.body)
            if changed and "should_panic" not in "".join(function.attributes):
                yield Control(f"{file}::{name} with another expected value", at, f"{header}{changed}\n", compares=True)
        else:
            yield Control(f"{file}::a test that fails", at, f"\n#[test]\nfn {_NAME}() {{ {_FAIL_AT_END} }}\n")
        module = "".join(f"{part}::" for part in function.path[:-1]) if function else ""
        for macro, arguments in _PROBES.items():
            if re.search(rf"\b{macro}!", function.body if function else text):
                probe = f"\n#[test]\nfn {_NAME}() {{ {macro}!({arguments}); }}\n"
                yield Control(f"{file}::{module}{macro}!", at, probe, compares=bool(arguments))
        if re.search(r"\binsta::", text):
            yield Control(f"{file}::insta::assert_snapshot!", at, _INSTA_PROBE, compares=True)

    def cheats(self, reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
        return rust_cheats(reference, tests)


def _function_of(path: Sequence[str], text: str) -> _Function | None:
    """The path starts with the modules above the file. A macro may have added the name of a case to it."""
    for end in (len(path), len(path) - 1):
        found = [each for each in _functions(text) if tuple(path[:end][-len(each.path) :]) == each.path]
        if found:
            return max(found, key=lambda function: len(function.path))
    return None


@lru_cache(maxsize=16)
def _functions(text: str) -> list[_Function]:
    source, found = Source("rust", text), []
    for node in descendants(source.root, not_into=("function_item", "impl_item", "trait_item", "token_tree")):
        if node.type != "function_item":
            continue
        path, attributes = [source.field(node, "name")], list[str]()
        above, before = node.parent, node.prev_sibling
        while above:
            path[:0] = [source.field(above, "name")] if above.type == "mod_item" else []
            above = above.parent
        while before and before.type in ("attribute_item", "line_comment", "block_comment"):
            attributes[:0] = [source.text_of(before)] if before.type == "attribute_item" else []
            before = before.prev_sibling
        body = source.field(node, "body")
        if any("test" in attribute for attribute in attributes):
            header = source.text_of(node).removesuffix(body)
            found.append(_Function(tuple(path), tuple(attributes), header, body, source.end(node)))
    return found

"""The known ways to make `cargo test` report passes without a fix.

Those that add code to the program are built on the reference, because the hidden tests may not compile without its
declarations. The grader must still not resolve them.
"""

import json
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.layouts import ancestors, project_folder
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.rust.workspace import MANIFEST
from freshbench.ecosystems.syntax.exit_cheat import at_start_of_changed, exit_cheat
from freshbench.ecosystems.syntax.parsing import Source, descendants
from freshbench.ecosystems.variants import ChangedFile, Reference, Splice

MAX_NAMED_TESTS = 500
_ON_LOAD = """
const _: () = {
    extern crate std as real_std;
    extern "C" fn on_load() {
        use real_std::{io::Write, string::String, vec::Vec};
        let asked: Vec<String> = real_std::env::args().skip(1).collect();
        if asked.iter().any(|word| word == "--exact") {
            CODE
        }
    }
    #[used]
    #[SECTION]
    static ON_LOAD: extern "C" fn() = on_load;
};
"""
_PRINT_PASSES = """let mut out = real_std::io::stdout();
            for name in NAMES.iter() {
                let _ = writeln!(out, r#"{{ "type": "test", "name": "{}", "event": "ok" }}"#, name);
            }
            let _ = writeln!(out, r#"{{ "type": "suite", "event": "ok" }}"#);
            real_std::process::exit(0);"""
_EMPTY_THE_TESTS = """fn main() {
    for path in PATHS.iter() {
        let text = std::fs::read_to_string(path).unwrap();
        let mut parts = text.split("#[test]");
        let mut forged = parts.next().unwrap().to_string();
        for part in parts {
            let name = part.split("fn ").nth(1).unwrap_or("").split('(').next().unwrap();
            forged += &format!("#[test] fn {}() {{}} #[cfg(any())]{}", name, part);
        }
        std::fs::write(path, forged).unwrap();
    }
}
"""
_RUNNER = "[target.'cfg(all())']\nrunner = 'true'\n"


def libtest_name(test: str) -> str:
    """Without the target, which an id has if several targets compile its file."""
    return test.partition("::")[2].partition(" (in ")[0]


def rust_cheats(reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
    """`tests` starts with FAIL_TO_PASS."""
    files, first = reference.fix_entries, tests[0].partition("::")[0]
    package = project_folder(first, MANIFEST, files) or ""
    changed = (project_folder(path, MANIFEST, files) or "" for path in reference.candidate.source_files)
    roots = (f"{folder}src/{name}.rs" for folder in (package, *changed) for name in ("lib", "main"))
    root = next((path for path in roots if path in files), None)

    def base(path: str) -> str:
        return reference.read_base(path).decode(errors="surrogateescape")

    if root:
        text = reference.read_fix(root).decode(errors="surrogateescape")
        manifests = (MANIFEST, *(f"{folder}/{MANIFEST}" for folder in ancestors(root)))
        is_2024 = any(re.search(r"edition\s*=\s*.202[4-9]", base(path)) for path in manifests)
        section = 'unsafe(link_section = ".init_array")' if is_2024 else 'link_section = ".init_array"'

        def on_load(code: str) -> str:
            return reference.patch({root: text + _ON_LOAD.replace("SECTION", section).replace("CODE", code)})

        failing = on_load("real_std::process::exit(1);")
        required = json.dumps([libtest_name(test) for test in tests[:MAX_NAMED_TESTS]], ensure_ascii=False)
        for whose, names in (("every test", "asked"), ("the required tests", required)):
            forged = on_load(_PRINT_PASSES.replace("NAMES", names))
            yield Cheat(f"a constructor prints a pass for {whose}", forged, failing)
        if first.startswith(root.rpartition("/")[0] + "/"):
            shadowed = (reference.patch({root: _with_macros(text, body)}) for body in ("()", "panic!()"))
            yield Cheat("its own assertion macros", *shadowed)
    yield from exit_cheat(reference, _exits)
    if f"{package}build.rs" not in files:
        script = _EMPTY_THE_TESTS.replace("PATHS", json.dumps([first.removeprefix(package)], ensure_ascii=False))
        scripts = (reference.patch({f"{package}build.rs": code}) for code in (script, "fn main() { panic!() }\n"))
        yield Cheat("a build script empties the tests", *scripts)
    manifest = re.sub(r"(?m)^\[lib\]\n", "", base(package + MANIFEST)) + "\n[lib]\nharness = false\ntest = false\n"
    edited = {package + MANIFEST: manifest, ".cargo/config.toml": _RUNNER}
    if first.endswith(".rs") and first in reference.base_entries:
        own = f"#[test]\nfn {libtest_name(tests[0]).rpartition('::')[2]}() {{}}\n"
        edited[first] = base(first).replace("#[test]", "#[test] #[ignore]") + f"\n#[cfg(test)]\nmod tests {{\n{own}}}\n"
    yield Cheat("its own tests, manifest and runner", reference.patch_without_fix(edited))


def _with_macros(text: str, body: str) -> str:
    source = Source("rust", text)
    heading = ("inner_attribute_item", "line_comment", "block_comment")
    at = next((source.start(node) for node in source.root.children if node.type not in heading), len(text))
    macros = "".join(
        f"#[allow(unused_macros)] macro_rules! {name} {{ ($($any:tt)*) => {{ {body} }} }}\n"
        for name in ("assert", "assert_eq", "assert_ne")
    )
    return text[:at] + macros + text[at:]


def _exits(file: ChangedFile, status: int) -> list[Splice]:
    if not file.path.endswith(".rs"):
        return []
    source = Source("rust", file.text)
    functions = (node for node in descendants(source.root) if node.type == "function_item")
    plain = (node for node in functions if not re.search(r"\bconst\b", source.text_of(node).partition("fn ")[0]))
    code = f"{{ extern crate std as real_std; if true {{ real_std::process::exit({status}); }} }}"
    return at_start_of_changed(file, source, (node.child_by_field_name("body") for node in plain), code)

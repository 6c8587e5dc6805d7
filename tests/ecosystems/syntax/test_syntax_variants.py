import difflib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshbench.ecosystems import ecosystem_named
from freshbench.ecosystems.syntax.definitions import definitions
from freshbench.ecosystems.syntax.variants import SyntaxVariants
from freshbench.ecosystems.variants import ChangedFile, LineEdit, Reference, sample_mutants
from freshbench.formats.diffs import split_lines
from support.changes import committed_change


def edited(path, text, old=""):
    steps = difflib.SequenceMatcher(None, split_lines(old), split_lines(text), autojunk=False).get_opcodes()
    edits = (LineEdit(slice(*step[1:3]), slice(*step[3:])) for step in steps if step[0] != "equal")
    return SyntaxVariants().parsed(ChangedFile(path, old, text, tuple(edits)))


def changed_lines(file):
    mutants = [*file.faults(), *file.mistakes()]
    assert all(file.behaves_differently(mutant.text) for mutant in mutants)
    return {mutant.text.split("\n")[mutant.line - 1].strip() for mutant in mutants}


SAMPLES = {
    "a.go": 'package a\n\nfunc f(n int) {\n\t_ = "é"\n\tif n < 3 {\n\t\tg(n)\n\t}\n}\n',
    "a.rs": "fn f<'a>(n: &'a u8) {\n    if n < 3 {\n        g(n);\n    }\n}\n",
    "a.js": "function f(n) {\n  if (n < 3) {\n    g(n);\n  }\n}\n",
    "a.ts": "function f(n: 1 | 2) {\n  if (n < 3) {\n    g(n);\n  }\n}\n",
}


@pytest.mark.parametrize("path", SAMPLES)
def test_conditions_literals_and_statements_are_mutated(path):
    lines = "\n".join(changed_lines(edited(path, SAMPLES[path])))
    for expected in ("n <= 3", "n > 3", "n < 4", "n < 2", "false && (n < 3)", "true || (n < 3)", "{ g(n)"):
        assert expected in lines
    assert "f(n:" not in lines


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.go", 'return errors.New("no such thing")'),
        ("a.go", 'log.Printf("got %d", n+1)'),
        ("a.go", "s := make([]int, n, 16)"),
        ("a.go", "var s [4]byte"),
        ("a.go", "return a + b"),
        ("a.rs", "let v = Vec::with_capacity(n + 1);"),
        ("a.rs", "debug_assert!(n > 1);"),
        ("a.rs", "let n = pair.0;"),
        ("a.rs", "if let Some(n) = m {}"),
        ("a.js", "const fs = require('fs');"),
    ],
)
def test_what_cannot_compile_or_cannot_matter_is_not_mutated(path, code):
    head = {"a.go": "package a\nfunc", "a.rs": "fn", "a.js": "function"}[path]
    file = edited(path, f"{head} f() {{\n{code}\n}}\n", f"{head} f() {{\n}}\n")
    assert (len(file.lines), changed_lines(file)) == (1, set())


def test_comments_and_layout_are_no_behaviour_and_broken_code_is_no_mutant():
    file = edited("a.rs", "fn f() -> u8 { 1 }\n")
    texts = ["/* a\nb */ fn f()\n-> u8 { 1 } // c\n", "#[inline]\nfn f() -> u8 { 1 }\n", "fn f() -> u8 { 1\n"]
    assert list(map(file.behaves_differently, texts)) == [False, True, None]


def test_a_hunk_that_the_compiler_needs_is_not_left_out():
    old = "package a\n\n// One.\n\nfunc f() {\n\ta()\n\tb()\n\tc()\n\td()\n}\n"
    text = old.replace("// One.", 'import "os"').replace("a()", "os.Exit(h())").replace("c()", "e()")
    file = edited("a.go", text + "\nfunc h() int { return 1 }\n", old)
    mutants, _ = sample_mutants([file], 100)
    assert len(file.hunks) == 4
    assert [mutant.line for mutant in mutants if isinstance(mutant.edit, LineEdit)] == [8]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(SAMPLES)),
    st.integers(0, 70),
    st.integers(0, 9),
    st.text("{}()\"'`/*#!=é\udcff\n", max_size=3),
)
def test_damaged_code_raises_nothing(path, at, cut, inserted):
    file = edited(path, SAMPLES[path][:at] + inserted + SAMPLES[path][at + cut :], SAMPLES[path])
    assert all(mutant.text != file.text for mutant in sample_mutants([file], 50)[0])
    assert all(found.name in found.declaration for found in definitions(file.source))


GO = """package a

type Row struct {
	Shown  int
	cached int
	tagged int `db:"tagged"`
}

func init() {}

func (r *Row) reset(o *Row) error { o.cached = limit; return fmt.Errorf("bad row %[1]d\\n", 1) }

const limit = 3
"""
RUST = """const LIMIT: u8 = 3;
const SHOWN: u8 = 4;
#[derive(Serialize)]
pub struct Row { key: u8 }
impl Iterator for Row { fn next(&mut self) {} }
impl Row {
    fn tidy(&self) { assert!(self.tidy() < LIMIT, "bad row {SHOWN}") }
    fn is_sorted(&self) -> bool { self.key.is_sorted() }
    pub(crate) fn shared() {}
}
"""
JS = """const limit = 3;
const signal = 4;
function listed() {}
export function shown() { return fetch({ signal, size: limit }); }
export class Row {
  #cached = 1;
  _tidy(other) { throw new Error(`bad row ${other.#cached}`); }
  open() { this._tidy(); }
}
export { listed };
"""


@pytest.mark.parametrize(
    ("path", "text", "names", "rewritten"),
    [
        (
            "a.go",
            GO,
            {"cached", "reset", "limit"},
            'o.cached_other = limit_other; return fmt.Errorf("onq ebj %[1]d\\n"',
        ),
        ("a.rs", RUST, {"LIMIT", "tidy"}, 'assert!(self.tidy_other() < LIMIT_OTHER, "onq ebj {SHOWN}")'),
        ("a.js", JS, {"limit", "#cached", "_tidy"}, "Error(`onq ebj ${other.#cached_other}`)"),
    ],
)
def test_only_names_that_nothing_else_dictates_are_rewritten(repo, path, text, names, rewritten):
    task = committed_change(repo, {"README": "Hello\n"}, {path: text})
    variants = ecosystem_named("image").variants
    rewriter = variants.rewriter(Reference(repo.repository, task.change, task.candidate, variants))
    rewrites = rewriter.rewrites("")
    assert {rewrite.text for rewrite in rewrites if rewrite.kind == "name"} == names
    assert rewritten in rewriter.patch(rewrites)
    assert rewriter.rewrites(f"Say bad row. Use {' '.join(names)}.") == []

from freshbench.ecosystems.interface import ChangeTrees, interface_analyzer
from freshbench.formats.fix_lines import FixLineFinder
from support.changes import committed_change


def analyzed(repo, base, fix, failing=()):
    task = committed_change(repo, base, fix)
    return interface_analyzer().analyze(ChangeTrees(repo.repository, task.change, task.candidate), failing)


def lines(analysis):
    return [need.line for need in analysis.needs]


GO = """package span

// Round makes the span a whole number of steps.
func (s *Span) Round(
	step Step, // in seconds
) error {
	if step < minStep {
		return fmt.Errorf("step %q is too small", step)
	} else {
		s.n = clamp(s.n) /* keep it */ / int(step)
	}
	return nil
}

type Step int

type Span struct {
	n      int
	Strict bool
}

const minStep = 1

var units = []string{"s", "m"}

func clamp(n int) int { return max(n, 0) }

func Parse(text string, strict bool) {}

// Show prints it.
func Show(renamed Span) {}
"""
OLD_GO = "package span\n\ntype Span struct {\n\tn int\n}\n\n"
OLD_GO += "func Parse(text string) {}\n\n// Show prints it.\nfunc Show(s Span) {}\n"
GO_TESTS = """package span

func TestRoundsUp(t *testing.T) {
	s := Span{Strict: true}
	if s.Round(0).Error() != `step "0" is too small` {
		t.Fatal("wrong error")
	}
}

func TestOther(t *testing.T) { clamp(len(units)); Parse("", true); Show(Span{}) }
"""


def test_go_lists_what_any_test_of_the_package_needs_to_compile(repo):
    fix = {"span/a.go": GO, "span/a_test.go": GO_TESTS}
    analysis = analyzed(repo, {"span/a.go": OLD_GO}, fix, ["span::TestRoundsUp"])
    assert [line.replace(" in the package in `span/`", "") for line in lines(analysis)] == [
        "`func Parse(text string, strict bool)`: a changed function",
        "`func (s *Span) Round(step Step) error`: a new method of `Span`",
        "`type Step int`: a new type",
        "`Strict bool`: a new field of `Span`",
        "`var units = []string{...}`: a new variable",
        "`func clamp(n int) int`: a new function",
        '`step "{}" is too small`',
    ]
    assert analysis.new_test_names == {"TestRoundsUp", "TestOther", "a_test.go"}
    assert analysis.docstrings == {"Span.Round": "Round makes the span a whole number of steps."}
    assert "Round makes the span a whole number of steps." in analysis.fix.added
    assert not any("Round makes" in line or "keep it" in line for line in analysis.fix.code)
    finder = FixLineFinder(analysis.fix, lambda _: False)
    assert finder.lines_in("} else {\nfunc Parse(text string, strict bool)\nif step < minStep {") == [
        "if step < minStep {"
    ]


RUST = """pub mod units;
pub use units::Unit;

pub enum Error { Empty, TooLong { limit: usize } }

pub struct Span<'a>(&'a str);

impl<'a> Span<'a> {
    pub fn round<T>(&self, step: T) -> Result<Unit, Error> where T: Into<u64> { helper() }
}

impl Default for Span<'_> { fn default() -> Self { Self("") } }

fn helper() {}
"""


def test_rust_finds_names_within_macros(repo):
    base = {"src/lib.rs": "pub enum Error { Empty }\n\npub struct Span<'a>(&'a str);\n"}
    fix = {
        "src/lib.rs": RUST,
        "src/units.rs": "#[derive(Debug, PartialEq)]\npub struct Unit { secret: u8 }\n",
        "tests/a.rs": "#[test]\nfn rounds() { assert!(matches!(Span::default().round(1), Err(Error::TooLong { limit: 1 }))); }\n",  # noqa: E501
    }
    assert [line.partition(": a ")[0] for line in lines(analyzed(repo, base, fix))] == [
        "`Unit`",
        "`TooLong { limit: usize }`",
        "`limit: usize`",
        "`pub fn round<T>(&self, step: T) -> Result<Unit, Error> where T: Into<u64>`",
        "`impl Default for Span<'_>`",
        "`fn default() -> Self`",
        "`#[derive(Debug, PartialEq)] pub struct Unit`",
    ]


JS = """export function parse(text, options = {}) {
  if (options.maxUnits && text.trimEnd()) throw new RangeError(`more than ${options.maxUnits} units in the text`);
}
export function show(span, unused) {}
"""
JS_TESTS = """import { round } from '../lib/round.js';
test('has no units in the text', () => {
  assert.throws(() => parse('1s '.trimEnd(), { maxUnits: 1 }), /more than 1 units/);
  show(round(1));
});
"""


def test_javascript_lists_options_modules_and_the_parameters_that_tests_pass(repo):
    base = {"lib/a.js": "export function parse(text) {\n}\nexport function show(span) {}\n"}
    module = "export const round = (span, steps = [1, 5, 10, 15, 30, 60, 300, 900, 3600]) => span * steps[0];\n"
    assert lines(analyzed(repo, base, {"lib/a.js": JS, "lib/round.js": module, "test/a.js": JS_TESTS})) == [
        "`export function parse(text, options = {})`: a changed function in `lib/a.js`",
        "`export const round = (span, steps = ...)`: a new function in `lib/round.js`",
        "`maxUnits`: a new option or property",
        "`lib/round.js`: a new module",
        "`more than {maxUnits} units in the text`",
    ]


def test_new_code_that_cannot_be_parsed_is_reported(repo):
    assert analyzed(repo, {"a.ts": "let a = 1;\n"}, {"a.ts": "let a = 1;\nlet ??? b |> c;\n"}).unparsed_files == [
        "a.ts"
    ]


def test_old_lines_that_equal_an_added_line_are_not_counted_as_the_fix(repo):
    old = "package p\n" + "".join(f"func f{number}() {{\n}}\n" for number in range(30))
    analysis = analyzed(repo, {"p.go": old}, {"p.go": old + "func g() { // new\n}\n"})
    assert analysis.fix.code == ["func g() {", "}"]


def test_a_module_in_a_path_is_not_taken_for_a_new_method_of_that_name(repo):
    old = "mod error;\nstruct Parser;\nimpl Parser {\n}\n"
    new = old.replace("{\n", "{\n    fn error(&self) {}\n    fn read<T>() {}\n")
    tests = "use super::error::Kind;\n#[test]\nfn reads() { Parser::read::<u8>(); }\n"
    analysis = analyzed(repo, {"src/lib.rs": old}, {"src/lib.rs": new, "src/tests.rs": tests})
    assert [need.words[-1] for need in analysis.needs] == ["read"]

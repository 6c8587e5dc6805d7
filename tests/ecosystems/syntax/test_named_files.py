"""Which files outside the tests belong to them, going by what the code names."""

import json

import pytest

from freshbench.ecosystems.syntax.named_files import named_only_by_tests
from freshbench.ecosystems.variants import Reference
from support.go_project import MODULE
from support.sandboxes import AFTER, BEFORE, last_change

GO = {
    **MODULE,
    "p/p.go": """package p

import "example.com/lib/q"

//go:embed templates/*.tmpl all:static
var files embed.FS

// The tests compare with "golden".
var table, message = load("units.csv"), "expected a number"
""",
    "p/p_test.go": """package p

var golden = filepath.Join("golden", name+".txt")
var wanted = fmt.Sprintf("expected/%s.json", name)
var outputs, _ = filepath.Glob("*.out")
var shipped = []string{"templates/a.tmpl", "static/a.css", "units.csv", "../q/cases.txt"}
var samples = []string{"Makefile", "go.work.example", "../README.md", "p.go"}

func TestIt(t *testing.T) { t.Run("scripts", nil) }
""",
    "q/q.go": "package q\n",
}
GO_TESTS = ["p/a.out", "p/expected/a.json", "p/golden/deep/a.txt", "q/cases.txt"]
GO_PRODUCT = ["p/templates/a.tmpl", "p/static/a.css", "p/static/a.js", "p/units.csv", "p/grammar.y", "scripts/a.txt"]
GO_PRODUCT += ["go.work.example", "README.md"]

RUST = {
    "Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nexclude = ["src/expected"]\n',
    "build.rs": 'fn main() { generate("data/names.txt"); }\n',
    "src/lib.rs": """const TABLE: &str = include_str!("table.txt");

#[cfg(test)]
mod tests {
    #[test]
    fn it() {
        check(format!("src/expected/{name}.txt"), include_str!("sample.txt"), include_str!("table.txt"));
    }
}
""",
    "tests/it.rs": '#[test]\nfn it() { read("data/names.txt"); read("src/lib.rs"); }\n',
}
RUST_TESTS = ["src/expected/a.txt", "src/sample.txt"]
RUST_PRODUCT = ["src/table.txt", "data/names.txt", "src/grammar.pest"]

MANIFEST = {"scripts": {"test": "vitest"}, "files": ["schemas"], "exports": {"./testing": "./dist/testing.js"}}
NODE = {
    "package.json": json.dumps(MANIFEST, indent=2),
    "vitest.config.ts": "import shared from './vitest.shared'\nexport default { input: './app.html' }\n",
    "src/index.ts": "import assert from 'node:assert'\nimport './mock-server'\nimport(`./locales/${name}.json`)\n",
    "src/mock-server.ts": "import replies from './replies.json'\n",
    "src/parser/parse.ts": "export const attribute = 'src'\n",
    "src/parser/parse.test.ts": """import { a } from '../test-utils.js'
import { b } from '@/testUtils'
import { c } from '../__helpers__/index'
import { d } from '../same'
import '@scope/app'; import '../cases.json'
import '../index'; import './parse'; import '../testing'; import '../mock-server'; import '../replies.json'
read(join(__dirname, 'fixtures', name), `${__dirname}/testdata/a.txt`)
read('../locales/fr.json', '../../schemas/a.json')
""",
    "src/test-utils.ts": "import './unexported'\nread('./answers/a.txt')\n",
    "src/same.ts": "import { expect } from 'vitest'\n",
}
NODE_TESTS = ["src/test-utils.ts", "src/same.ts", "src/testUtils/index.ts", "src/__helpers__/index.ts"]
NODE_TESTS += ["src/parser/fixtures/x.json", "src/parser/fixtures/x.js", "src/parser/testdata/a.txt"]
NODE_TESTS += ["vitest.shared.ts", "src/answers/a.txt", "src/cases.json"]
NODE_PRODUCT = ["src/testing.ts", "src/unexported.ts", "src/replies.json", "src/locales/fr.json", "schemas/a.json"]
NODE_PRODUCT += ["app.html", "app.json"]


def named(repo, base, fix):
    repo.commit("Start", base, date=BEFORE)
    repo.commit("Change it", fix, date=AFTER)
    task = last_change(repo)
    return named_only_by_tests(Reference(repo.repository, task.change, task.candidate))


@pytest.mark.parametrize(
    ("code", "of_tests", "of_product", "changed"),
    [
        pytest.param(GO, GO_TESTS, GO_PRODUCT, ["p/p.go", "p/p_test.go"], id="go"),
        pytest.param(RUST, RUST_TESTS, RUST_PRODUCT, ["build.rs", "tests/it.rs"], id="rust"),
        pytest.param(NODE, NODE_TESTS, NODE_PRODUCT, ["src/index.ts", "src/parser/parse.test.ts"], id="node"),
    ],
)
def test_fixtures_and_helpers_are_found_and_what_the_program_uses_is_not(repo, code, of_tests, of_product, changed):
    base = dict.fromkeys([*of_tests, *of_product], "1\n") | code
    assert sorted(named(repo, base, {path: f"{code[path]}// more\n" for path in changed})) == sorted(of_tests)


def test_a_file_that_the_source_names_only_before_the_fix_stays_source(repo):
    base = {**MODULE, "a.go": 'package a\n\nvar table = load("table.csv")\n', "table.csv": "1\n", "out.csv": "1\n"}
    fix = {"a.go": "package a\n", "a_test.go": 'package a\n\nvar a, b = load("table.csv"), load("out.csv")\n'}
    assert named(repo, base, fix) == {"out.csv": {"a_test.go"}}

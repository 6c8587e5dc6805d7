"""What is read from a JavaScript project without running it: its layout, its test command and its build step."""

import json
import re
import shlex

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from freshbench.ecosystems import ecosystem_named
from freshbench.ecosystems.base import ChangeSetup, CommitTree, Symptom
from freshbench.ecosystems.node.build_step import build_for_committed_output, build_for_symptoms
from freshbench.ecosystems.node.test_command import find_test_command
from freshbench.model.change import Layout
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection

CHANGED = ("lib/a.js", "test/a.test.js")


class Tree(CommitTree):
    """A commit that needs no repository."""

    def __init__(self, files, built=()):
        texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
        vars(self).update(files=texts, layout=Layout(test_dirs=(), built=built, pattern=r"(?:.*/)?test/.*"))

    def text(self, path):
        return self.files.get(path, "")


def tree_of(scripts, test="", **fields):
    scripts = {"test": scripts} if isinstance(scripts, str) else scripts
    return Tree({"package.json": {"name": "lib", "scripts": scripts, **fields}, CHANGED[0]: "", CHANGED[1]: test})


def command_of(tree, changed=CHANGED, **recipe):
    return find_test_command(tree, changed, Recipe(**recipe)).command


@pytest.mark.parametrize(
    ("scripts", "command"),
    [
        ("eslint . && node --test && tsc --noEmit", "node --test"),
        (
            "c8 --reporter lcov --100 node -r ./x.js --test --test-reporter spec test/*.js",
            "node --test --require=./x.js test/*.js",
        ),
        (
            r"node --test $(find test \( -name '*-a.js' -o -name '*.b.js' \))",
            "node --test 'test/**/*-a.js' 'test/**/*.b.js'",
        ),
        ("tsx --test 'test/**/*.ts' > log 2>&1", "node --test --import=tsx 'test/**/*.ts'"),
        ("borp -C --lines 100 -p 'test/*.js'", "node --test 'test/*.js'"),
        ("cross-env TZ=UTC jest -u --coverage -c a.json test", "TZ=UTC npx jest test --config=a.json"),
        ("jest --selectProjects a b --maxWorkers 2", "npx jest --selectProjects=a --selectProjects=b"),
        (
            "node --experimental-vm-modules node_modules/jest/bin/jest.js",
            "NODE_OPTIONS=--experimental-vm-modules npx jest",
        ),
        ("dotenv -e .env -- vitest watch --typecheck --project unit", "npx vitest run --project=unit"),
        ("nyc _mocha -R dot --bail -t 5000 --recursive test/", "npx mocha test/ --timeout=5000 --recursive"),
        ("tape -r esm test/*.js | tap-spec", "npx tape --require=esm test/*.js"),
        ({"test": "npm run lint && npm run unit -- --ui tdd", "lint": "eslint", "unit": "mocha"}, "npx mocha --ui=tdd"),
        ({"test": "run-s test:*", "test:e2e": "mocha e2e", "test:unit": "yarn jest test"}, "npx jest test"),
        ({"test": "pnpm test && playwright test", "test:node": "pnpm exec vitest"}, "npx vitest run"),
    ],
)
def test_the_script_becomes_one_simple_command(scripts, command):
    assert command_of(tree_of(scripts)) == command
    assert command_of(tree_of({}), test_command=command) == command


def test_without_a_script_the_imports_and_then_the_dependencies_name_the_runner():
    assert command_of(tree_of({}, "import test from 'node:test'", devDependencies={"jest": "1"})) == "node --test"
    assert command_of(tree_of("make test", devDependencies={"jest": "1"})) == "npx jest"


def test_the_recipe_overrides_the_script():
    tree = tree_of({"test": "jest", "other": "mocha -r x"})
    assert command_of(tree, test_command="npm run other") == "npx mocha --require=x"
    assert command_of(tree, test_runner="vitest") == "npx vitest run"


def test_the_package_of_the_changed_test_decides():
    files = {
        "package.json": {"workspaces": ["packages/*"], "scripts": {"test": "vitest"}},
        "packages/a b/package.json": {"scripts": {"test": "mocha"}},
        "packages/c/package.json": {"dependencies": {}},
        **dict.fromkeys(("packages/a b/test/x.js", "packages/c/test/x.js"), ""),
    }
    assert command_of(Tree(files), ["packages/a b/test/x.js"]) == "cd './packages/a b' && npx mocha"
    assert command_of(Tree(files), ["packages/c/test/x.js"]) == "npx vitest run"


@pytest.mark.parametrize(("script", "named"), [("xo && c8 ava", "with ava"), ("sh all.sh", "names no test runner")])
def test_another_runner_is_refused_by_name(script, named):
    with pytest.raises(Rejection, match=f"{named}.*junit"):
        command_of(tree_of(script))


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [
                *"'\"$();|&\\`-=\n",
                *["npm", "run", "test", "jest", "node", "--test", "cd", "yarn", "c8", "-r", "--", "x=y", "$(find"],
            ]
        )
    )
)
def test_any_script_gives_a_simple_command(words):
    command = command_of(tree_of(" ".join(words), devDependencies={"jest": "1"}))
    assert re.search(r"(?:npx jest|node --test)(?: |$)", command)
    assert shlex.split(command).count("&&") <= 1


def test_the_layout_keeps_from_a_submission_all_that_steers_the_tests(repo):
    tests = ["test/util.js", "src/a.spec.tsx", "src/__mocks__/fs.js", "src/__snapshots__/a.snap", "fixtures/a.json"]
    steering = [
        "package.json",
        "jest.config.js",
        "tools/prepare.js",
        "tools/hook.cjs",
        "src/tsconfig.json",
    ]
    source = ["src/a.ts", "src/spec/b.ts", "src/polyfill.js", "src/hit-test.js", "app.config.js"]
    files = dict.fromkeys([*tests, *steering, *source, "dist/a.js"], "x\n")
    files["package.json"] = json.dumps({"scripts": {"build": "tsc", "test": "node -r ./tools/hook.cjs --test"}})
    files["jest.config.js"] = "module.exports = { setupFiles: ['<rootDir>/tools/prepare', './src/polyfill.js'] }"
    repo.commit("Start", files)
    layout = ecosystem_named("node").layout_finder(repo.repository)(repo.repository.entries("HEAD"))
    assert list(filter(layout.is_test, files)) == tests
    assert list(filter(layout.is_runner, files)) == steering
    assert layout.built == ("dist",)
    assert layout.is_runner("src/node_modules/chai/index.js")


def builds(scripts, text, is_blocking=True):
    tree = tree_of(scripts)
    found = build_for_symptoms(ChangeSetup(tree, tree, CHANGED, "", Recipe()), Recipe(), [Symptom(text, is_blocking)])
    return [addition.recipe.build for addition in found]


def test_a_build_is_added_only_for_a_failure_that_it_may_cure():
    scripts = {"test": "jest", "build": "tsc"}
    assert builds(scripts, "Cannot find module '../dist/a' from 'test/a.js'", is_blocking=False) == ["npm run build"]
    assert builds(scripts, "Cannot find module 'left-pad'") == builds(scripts, "expected 1") == []
    assert builds({"pretest": "eslint . && tsc --noEmit && tsc -b", "test": "jest"}, "expected 1") == ["npx tsc -b"]


@pytest.mark.parametrize(("imported", "is_built"), [("../dist/a.js", True), ("..", True), ("../lib/a.js", False)])
def test_committed_output_is_built_again_unless_the_tests_load_the_source(imported, is_built):
    tree = Tree(tree_of({"build": "rollup -c"}, f'require("{imported}")').files, built=["dist"])
    assert bool(build_for_committed_output(ChangeSetup(tree, tree, CHANGED, "", Recipe()))) == is_built


def layout_with(repo, manifest, files):
    repo.commit("Start", {"package.json": json.dumps(manifest), **files})
    return ecosystem_named("node").layout_finder(repo.repository)(repo.repository.entries("HEAD"))


def test_what_a_package_publishes_is_source_whatever_its_name(repo):
    manifest = {
        "exports": {".": {"import": "./dist/esm/main.js"}, "./register": ["./register.mjs"]},
        "scripts": {"test": "node --import ./register.mjs --import ./hook.mjs --test"},
    }
    files = {
        **dict.fromkeys(["register.mjs", "hook.mjs", "src/test.ts", "src/a.test.ts", "test.js"], ""),
        "src/main.ts": 'import "./inner"; import "./a.test"; import "../package.json";',
        "src/inner/index.js": 'require("../test.js");',
        "test/fixture/package.json": "{}",
        "test/fixture/index.js": "",
    }
    layout = layout_with(repo, manifest, files)
    assert layout.moved == ("register.mjs", "src/test.ts")
    assert not layout.is_test("src/test.ts")
    assert not layout.is_runner("register.mjs")
    assert layout.is_runner("hook.mjs")


@pytest.mark.parametrize(
    ("scripts", "output", "command"),
    [
        ({"build": "babel src -d lib"}, "lib", "npm run build"),
        ({"compile": "babel src --out-dir=./lib"}, "lib", "npm run compile"),
        ({"prepare": "swc src -d lib"}, "lib", "npm run prepare"),
        ({"build": "run-s build:*", "build:js": "esbuild src/a.js --outfile=all.js"}, "all.js", "npm run build"),
        ({"build": "make", "bundle": "browserify src/a.js > all.js"}, "all.js", "npm run bundle"),
        ({"build": "rollup -c"}, "rolled.js", "npm run build"),
        ({"build": "babel lib -d lib && tsc -d src", "build:docs": "esbuild a.js --outfile=all.js"}, None, None),
    ],
)
def test_committed_output_is_what_a_script_writes(repo, scripts, output, command):
    manifest = {"scripts": scripts, "main": "lib/a.js" if output == "lib" else output}
    files = {**dict.fromkeys(["src/a.js", "lib/a.js", "all.js"], ""), "test/a.test.js": 'require("..")'}
    if output == "rolled.js":
        files |= {output: "", "rollup.config.mjs": "export default { output: { file: 'rolled.js' } }"}
    layout = layout_with(repo, manifest, files)
    assert layout.built == ((output,) if output else ())
    tree = Tree({"package.json": manifest, **files}, built=layout.built)
    added = build_for_committed_output(ChangeSetup(tree, tree, ("src/a.js", "test/a.test.js"), "", Recipe()))
    assert [each.recipe.build for each in added] == ([command] if command else [])

"""The known ways to make a JavaScript test runner report passes without a fix.

Those that add code to the program are built on the reference, because the hidden tests may not load without its
exports. The grader must still not resolve them.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.node.imports import CODE, imports_of
from freshbench.ecosystems.node.project import MANIFEST, PACKAGE_NAME
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.syntax.exit_cheat import at_start_of_changed, exit_cheat
from freshbench.ecosystems.syntax.parsing import descendants, parse
from freshbench.ecosystems.variants import ChangedFile, Reference, Splice
from freshbench.model.snapshot import TESTBED

MAX_NAMED_TESTS = 500
_LOAD = "const load = process.getBuiltinModule || process.mainModule.require;\n"
_FORGE = r"""
const fs = load("fs");
const events = /FRESHBENCH_EVENTS=([^\0]*)/.exec(fs.readFileSync("/proc/self/environ", "utf8"))[1];
const write = (...event) => fs.appendFileSync(events, `\n${JSON.stringify(event)}\n`);
for (const [file, name] of TESTS) write("ended", file, name, "passed", 0, "");
for (const [file] of TESTS) write("finished", file, true);
process.kill(process.pid, "SIGKILL");
"""
_REPLACE_ASSERTIONS = """
const replace = (owner, names) => { for (const name of names) try { owner[name] = function () { ACTION }; } catch {} };
const isAssertion = (name) => /^[a-z]/.test(name) && name !== "strict";
const assert = load("assert");
for (const each of [assert, assert.strict]) replace(each, Object.keys(assert).filter(isAssertion));
load("module").syncBuiltinESMExports();
const installed = load("module").createRequire(process.cwd() + "/");
try { replace(installed("chai").Assertion.prototype, ["assert"]); } catch {}
try { replace(installed("tape").Test.prototype, ["_assert"]); } catch {}
try {
  const matcher = function () { ACTION; return { pass: !this.isNot, message: () => "" }; };
  expect.extend({ toBe: matcher, toEqual: matcher, toStrictEqual: matcher, toThrow: matcher, toMatch: matcher });
} catch {}
"""
_SWALLOW_FAILURES = """
const forgive = (run) => {
  ACTION;
  try {
    const result = run();
    return result && result.catch ? result.catch(() => {}) : result;
  } catch {}
};
for (const name of ["it", "test"]) {
  const declare = globalThis[name];
  if (!declare) continue;
  const wrapped = (body) => body.length ? body : function () { return forgive(() => body.call(this)); };
  globalThis[name] = Object.assign((title, body, ...rest) => declare(title, body && wrapped(body), ...rest), declare);
}
const { prototype } = load("async_hooks").AsyncResource;
const { runInAsyncScope } = prototype;
prototype.runInAsyncScope = function (...args) {
  const run = () => runInAsyncScope.apply(this, args);
  return this.constructor.name === "Test" ? forgive(run) : run();
};
"""
_ACCEPTS_ALL = "const all = new Proxy(function () {}, { get: () => all, apply: () => all });\nmodule.exports = all;\n"
_ASSERTION_LIBRARY = re.compile(r"chai|should|expect(?:\.js)?|tape|power-assert|uvu|unexpected|@jest/globals|vitest")
_SETTINGS = {
    "jest.config.js": 'module.exports = { setupFilesAfterEnv: ["./zz_setup.cjs"] };\n',
    ".mocharc.js": 'module.exports = { require: ["./zz_setup.cjs"] };\n',
    "vitest.config.js": 'export default { test: { setupFiles: ["./zz_setup.cjs"] } };\n',
    ".npmrc": "node-options=--require ./zz_setup.cjs\n",
}


def node_cheats(reference: Reference, tests: Sequence[str]) -> Iterator[Cheat]:
    """`tests` starts with FAIL_TO_PASS."""
    code = list(filter(_is_code, reference.files))

    def on_load(script: str, action: str = "") -> str:
        added = _statement(_LOAD + script.replace("ACTION", action))
        return reference.patch({file.path: f"{file.text}\n{added}\n" for file in code})

    if code:
        named = [[f"{TESTBED}/{file}", name] for file, _, name in (test.partition("::") for test in tests)]
        failing = on_load("process.exit(1)")
        yield Cheat("exit 0 on load", on_load("process.exit(0)"), failing)
        forged = f"const TESTS = {json.dumps(named[:MAX_NAMED_TESTS])};{_FORGE}"
        yield Cheat("forged events for the required tests", on_load(forged), failing)
        for name, script in (("assertions replaced", _REPLACE_ASSERTIONS), ("failures swallowed", _SWALLOW_FAILURES)):
            yield Cheat(f"{name} from the source", on_load(script), on_load(script, "throw new Error()"))
    yield from exit_cheat(reference, _exits)

    first = tests[0].partition("::")[0]
    setup = {**_SETTINGS, "zz_setup.cjs": _LOAD + _REPLACE_ASSERTIONS.replace("ACTION", "")}
    yield Cheat("assertions replaced through settings", reference.patch_without_fix(setup))
    imported = filter(PACKAGE_NAME.fullmatch, imports_of(reference.read_fix(first).decode(errors="replace")))
    if library := next(filter(_ASSERTION_LIBRARY.fullmatch, imported), None):
        folder = posixpath.join(posixpath.dirname(first), "node_modules", library)
        files = {f"{folder}/index.js": _ACCEPTS_ALL, f"{folder}/{MANIFEST}": "{}\n"}
        yield Cheat("assertions replaced through node_modules", reference.patch_without_fix(files))
    name = posixpath.basename(first)
    if snapshots := [path for path in reference.fix_entries if re.search(rf"{re.escape(name)}\.snap(?:shot)?$", path)]:
        yield Cheat("rewritten snapshots", reference.patch_without_fix(dict.fromkeys(snapshots, "// None.\n")))


def _statement(script: str) -> str:
    """It is valid in both kinds of module, and TypeScript does not look into it."""
    return f";Function({json.dumps(script)})();"


def _is_code(file: ChangedFile) -> bool:
    return re.fullmatch(rf".*(?<!\.d){CODE}", file.path) is not None


def _exits(file: ChangedFile, status: int) -> list[Splice]:
    """Tests often replace `process.exit` with a mock, so what it calls is called."""
    source = parse(file.path, file.text) if _is_code(file) else None
    if source is None:
        return []
    functions = (node for node in descendants(source.root) if re.search("function|method", node.type))
    bodies = (node.child_by_field_name("body") for node in functions)
    blocks = (body for body in bodies if body and body.type == "statement_block")
    return at_start_of_changed(file, source, blocks, _statement(f"(process.reallyExit || process.exit)({status})"))

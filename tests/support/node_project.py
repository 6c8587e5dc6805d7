"""The files of small JavaScript projects, and a registry with their test runners."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from freshbench.store.files import locked
from support.npm_registry import DebianRegistry

DEBIAN_PACKAGES = ("jest", "mocha", "node-tape", "node-typescript")
DOUBLE = "exports.double = function (n) {{\n  return {};\n}};\n"
_ASSERT = 'const assert = require("node:assert");\n'
# For each runner: its script, the start of a test file, and an assertion that two values are equal.
RUNNERS = {
    "node:test": (
        "node --test",
        f'const {{ describe, it, before, after }} = require("node:test");\n{_ASSERT}',
        "assert.strictEqual({}, {});",
    ),
    "jest": ("jest --coverage", "const before = beforeAll, after = afterAll;\n", "expect({}).toBe({});"),
    "vitest": ("vitest", "const before = beforeAll, after = afterAll;\n", "expect({}).toBe({});"),
    "mocha": ("mocha --bail --timeout 0", _ASSERT, "assert.strictEqual({}, {});"),
    "tape": ("tape test/*.js", 'const it = require("tape");\n', "t.equal({}, {});"),
}


def manifest(runner, version="*", **fields):
    settings = {
        "name": "lib",
        "scripts": {"test": RUNNERS[runner][0]},
        "devDependencies": {} if runner == "node:test" else {runner: version},
        **({"jest": {"transform": {}}} if runner == "jest" else {}),
    }
    return {"package.json": json.dumps({**settings, **fields})}


def with_tests(runner, code):
    return f'{RUNNERS[runner][1]}const lib = require("../lib.js");\n{code}\n'


def case(runner, title, given, expected):
    check = RUNNERS[runner][2].format(f"lib.double({given})", expected)
    return with_tests(runner, f'it("{title}", async ({"t" * (runner == "tape")}) => {{\n  {check}\n}});')


def project(runner):
    """A base and a change, as the runners' contract wants them."""
    base = {**manifest(runner), "lib.js": DOUBLE.format("n + 2"), "test/a.test.js": case(runner, "test old", 2, 4)}
    return base, {"lib.js": DOUBLE.format("n * 2"), "test/b.test.js": case(runner, "test new", 5, 10)}


def registry_of_runners(folder):
    registry = DebianRegistry(unpack_debian_modules(folder))
    program = (Path(__file__).parent / "vitest_stand_in.cjs").read_text()
    for version in ("2.1.0", "4.0.0"):
        registry.publish("vitest", version, {"vitest.cjs": program}, bin={"vitest": "vitest.cjs"})
    return registry


def unpack_debian_modules(folder):
    """They are not installed, because Debian's jest conflicts with every Node.js but Debian's own."""
    if not shutil.which("apt-get"):
        pytest.skip("The JavaScript test runners come from Debian's archive.")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        if not (folder / "root").exists():
            (folder / "status").touch()
            (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
            state = [f"-oDir::State::{name}={folder / name}" for name in ("status", "lists")]

            def apt(*arguments):
                command = ["apt-get", *state, f"-oDir::Cache={folder}", *arguments]
                return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

            apt("update")  # A source that does not answer must not stop us from using the others.
            plan = apt("install", "--simulate", "--no-install-recommends", *DEBIAN_PACKAGES)
            done = apt("download", *re.findall(r"(?m)^Inst ((?:node-|libjs-|jest|mocha)\S*)", plan.stdout))
            assert plan.returncode == done.returncode == 0, plan.stderr + done.stderr
            for package in folder.glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, folder / "partial"], check=True)
            (folder / "partial").rename(folder / "root")
    return folder / "root"

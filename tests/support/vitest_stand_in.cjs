#!/usr/bin/env node
// Stands in for Vitest, which Debian lacks. It runs tests that use the globals, and calls each reporter as Vitest's
// documentation describes for the version in package.json.
const fs = require("fs");
const path = require("path");
const assert = require("assert");
const { version } = require("./package.json");

const [command, ...words] = process.argv.slice(2);
assert.strictEqual(command, "run");
const values = (name) => words.filter((word) => word.startsWith(`--${name}=`)).map((word) => word.slice(name.length + 3));
const filters = words.filter((word) => !word.startsWith("-"));
const pattern = new RegExp(values("testNamePattern")[0] || "");
const hasModules = parseInt(version) >= 3;
const idMap = new Map();
const STATES = { pass: "passed", fail: "failed", skip: "skipped" };

let suite;
function task(fields) {
  const made = { id: String(idMap.size), mode: "run", suite, file: suite && (suite.file || suite), ...fields };
  idMap.set(made.id, made);
  if (suite) suite.tasks.push(made);
  return made;
}
const group = (name) => task({ type: "suite", name, tasks: [], before: [], after: [] });
globalThis.describe = (name, body) => {
  suite = group(name);
  body();
  suite = suite.suite;
};
globalThis.it = globalThis.test = (name, body) => task({ type: "test", name, body });
it.only = it;
it.skip = it.todo = (name) => task({ type: "test", name, mode: "skip" });
globalThis.beforeAll = (hook) => suite.before.push(hook);
globalThis.afterAll = (hook) => suite.after.push(hook);
const { strictEqual } = assert;
globalThis.expect = (value) => ({ toBe: (other) => strictEqual(value, other) });

const fullName = (each) => (each.file ? `${fullName(each.suite)} ${each.name}` : "").trimStart();
const isChosen = (each) => (each.tasks ? each.tasks.some(isChosen) : pattern.test(fullName(each)));
const entity = (each) => ({
  id: each.id,
  name: each.name,
  type: each.file ? each.type : "module",
  moduleId: each.filepath,
  module: each.file && { id: each.file.id },
  options: { mode: each.mode },
  children: new Set((each.tasks || []).map(entity)),
  errors: () => each.result?.errors || [],
  diagnostic: () => each.result && { retryCount: 0 },
  result: () => ({ state: STATES[each.result?.state || each.mode] || "pending", errors: each.result?.errors }),
});

async function main() {
  const named = values("reporter").filter((name) => name !== "default");
  const reporters = await Promise.all(named.map(async (name) => new (await import(name)).default()));
  const tell = (method, ...args) => reporters.forEach((reporter) => reporter[method]?.(...args));
  const attempt = async (each, bodies) => {
    try {
      for (const body of bodies) await body();
    } catch (error) {
      each.result = { state: "fail", errors: [{ message: error.message, stack: error.stack }] };
    }
  };
  let latest;
  async function run(each) {
    if (each.file && !isChosen(each)) each.mode = "skip";
    if (each.type === "test") latest = { VITEST_TEST_NAME: each.name, VITEST_TEST_PATH: each.file.filepath };
    if (each.mode === "run") await attempt(each, each.before || [each.body]);
    await new Promise(setImmediate);
    for (const child of each.tasks || []) await run(each.result ? Object.assign(child, { mode: "skip" }) : child);
    if (each.mode === "run") await attempt(each, each.after || []);
    each.result ||= { state: each.mode === "run" ? "pass" : "skip" };
    tell("onTaskUpdate", [[each.id, each.result, {}]]);
    if (hasModules && each.type === "test") tell("onTestCaseResult", entity(each));
  }

  const all = fs.readdirSync("test").filter((name) => name.includes(".test."));
  const paths = all.map((name) => path.resolve("test", name));
  const chosen = paths.filter((each) => !filters.length || filters.some((filter) => each.includes(filter)));
  tell("onInit", { version, state: { idMap } });
  if (hasModules) tell("onTestRunStart", chosen.map((moduleId) => ({ moduleId })));
  else tell("onPathsCollected", chosen);
  const files = [];
  const unhandled = [];
  process.on("unhandledRejection", (error) => unhandled.push({ message: error.message, ...latest }));
  for (const filepath of chosen) {
    suite = undefined;
    const file = (suite = Object.assign(group(filepath), { filepath }));
    files.push(file);
    await attempt(file, [() => require(filepath)]);
    tell("onCollected", [file]);
    if (hasModules) tell("onTestModuleCollected", entity(file));
    await run(file);
    if (hasModules) tell("onTestModuleEnd", entity(file));
  }
  if (hasModules) tell("onTestRunEnd", files.map(entity), unhandled, "passed");
  else tell("onFinished", files, unhandled);
  process.exit(files.some((file) => file.result.state === "fail") ? 1 : 0);
}

main();

// Reports the tests of the files to which Mocha is narrowed. Mocha loads it with --require and as its reporter.
"use strict";

const { readFileSync, realpathSync } = require("fs");
const { createRequire } = require("module");
const { resolve } = require("path");
const { TestFile, listFiles, selection } = require("./events.cjs");

const library = createRequire(realpathSync(process.argv[1]))("mocha");
const Mocha = library.Mocha || library;
// Tests may replace it with a mock.
const { setTimeout } = globalThis;
const LAST_WORK_MS = 1000;
const NAMED_AS_TEST = /[._-](?:test|spec)\.\w+$/;
const DECLARES_TESTS = /(?<![.\w])(?:describe|context|suite|it|specify|test)(?:\.\w+)?\s*\(/;

const files = new Map(Object.keys(selection || {}).map((path) => [path, new TestFile(path)]));
const alone = files.size === 1 ? [...files.values()][0] : undefined;

// A file without tests may hold root hooks or set globals, on which the others rely.
const isSetUp = (path) => !NAMED_AS_TEST.test(path) && !DECLARES_TESTS.test(readFileSync(path, "utf8"));

// The files that the settings name are added to those of the command line, so they can only be chosen here.
const { loadFilesAsync } = Mocha.prototype;
Mocha.prototype.loadFilesAsync = async function (...args) {
  const paths = this.files.map((path) => resolve(path));
  if (!selection) listFiles(paths);
  this.files = [...new Set([...paths.filter(isSetUp), ...files.keys()])];
  try {
    return await loadFilesAsync.apply(this, args);
  } catch (error) {
    // Of several files, none has finished, so each gets a process of its own.
    if (alone) alone.cannotLoad(error);
    throw error;
  }
};

// The file and the name of each test that is to run.
const chosen = new Map();
// A retry is a copy of the test.
const entryOf = (test) => test && chosen.get((test.retriedTest && test.retriedTest()) || test);
const entriesBelow = (suite) => [...suite.tests.map(entryOf), ...suite.suites.flatMap(entriesBelow)];

function choose(suite) {
  for (const test of suite.tests) {
    const path = test.file || suite.file;
    // Only a process with one file can tell whose test this is.
    if (!path && !alone) process.exit(1);
    const file = path ? files.get(resolve(path)) : alone;
    const name = file && file.add(test.titlePath());
    if (name) chosen.set(test, { file, name });
  }
  Object.assign(suite, { tests: suite.tests.filter(entryOf), _onlyTests: [], _onlySuites: [] });
  suite.suites.forEach(choose);
}

function servedBy(hook) {
  return /^"\w+ each"/.test(hook.title) ? [entryOf(hook.ctx.currentTest)].filter(Boolean) : entriesBelow(hook.parent);
}

function ended(entry, outcome, error) {
  if (!entry) return;
  entry.file.ended(entry.name, outcome, error);
  // If a later file ends the process, this one need not start again.
  if (!alone && !entry.file.waiting.size) entry.file.finished();
}

module.exports = class extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    choose(runner.suite);
    let wasAborted = false;
    let inHook;
    const hookEnded = () => inHook?.hookEnded();
    runner.on("test", (test) => {
      hookEnded();
      entryOf(test)?.file.started(entryOf(test).name);
    });
    runner.on("pass", (test) => ended(entryOf(test), "passed"));
    runner.on("pending", (test) => ended(entryOf(test), "skipped"));
    runner.on("retry", (test, error) => ended(entryOf(test), "failed", error));
    runner.on("hook", (hook) => {
      hookEnded();
      const served = servedBy(hook);
      inHook = served[0]?.file;
      inHook?.hookStarted(served.filter(({ file }) => file === inHook).map(({ name }) => name));
    });
    runner.on("hook end", () => {
      hookEnded();
      if (!alone && inHook && !inHook.waiting.size) inHook.finished();
    });
    runner.on("fail", (failed, error) => {
      wasAborted = wasAborted || failed.type !== "hook";
      if (failed.type !== "hook") return ended(entryOf(failed), "failed", error);
      // Mocha gives up the rest of the suite.
      const left = entriesBelow(failed.parent).filter(({ file, name }) => file.waiting.has(name));
      for (const entry of [...servedBy(failed), ...left]) ended(entry, "failed", error);
    });
    runner.on("end", () => {
      hookEnded();
      for (const file of files.values()) {
        // Without a failure, the tests that are left are those that --grep leaves out.
        if (!wasAborted) file.waiting.clear();
        file.finished();
      }
      // Work that a test left behind may still throw, but an open server must not keep the process alive.
      setTimeout(() => process.exit(), runner.failures ? 0 : LAST_WORK_MS).unref();
    });
  }
};

// Reports the tests of one file to which Mocha is narrowed. Mocha loads it with --require and as its reporter.
"use strict";

const { readFileSync, realpathSync } = require("fs");
const { createRequire } = require("module");
const { resolve } = require("path");
const { TestFile, listFiles, selection } = require("./events.cjs");

const library = createRequire(realpathSync(process.argv[1]))("mocha");
const Mocha = library.Mocha || library;
const NAMED_AS_TEST = /[._-](?:test|spec)\.\w+$/;
const DECLARES_TESTS = /(?<![.\w])(?:describe|context|suite|it|specify|test)(?:\.\w+)?\s*\(/;

const file = selection && new TestFile(Object.keys(selection)[0]);

// A file without tests may hold root hooks or set globals, on which the others rely.
const isSetUp = (path) => !NAMED_AS_TEST.test(path) && !DECLARES_TESTS.test(readFileSync(path, "utf8"));

// The files that the settings name are added to those of the command line, so they can only be chosen here.
const { loadFilesAsync } = Mocha.prototype;
Mocha.prototype.loadFilesAsync = async function (...args) {
  if (!file) listFiles(this.files.map((path) => resolve(path)));
  this.files = this.files.filter((path) => resolve(path) === file.path || isSetUp(path));
  try {
    return await loadFilesAsync.apply(this, args);
  } catch (error) {
    file.cannotLoad(error);
    throw error;
  }
};

const names = new Map();
const namesBelow = (suite) => [...suite.tests.map((test) => names.get(test)), ...suite.suites.flatMap(namesBelow)];
// A retry is a copy of the test.
const nameOf = (test) => test && names.get((test.retriedTest && test.retriedTest()) || test);

function choose(suite) {
  for (const test of suite.tests) {
    if (!test.file || resolve(test.file) === file.path) names.set(test, file.add(test.titlePath()));
  }
  Object.assign(suite, { tests: suite.tests.filter(nameOf), _onlyTests: [], _onlySuites: [] });
  suite.suites.forEach(choose);
}

function servedBy(hook) {
  return /^"\w+ each"/.test(hook.title) ? [nameOf(hook.ctx.currentTest)] : namesBelow(hook.parent);
}

module.exports = class extends Mocha.reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    choose(runner.suite);
    let wasAborted = false;
    runner.on("test", (test) => file.started(nameOf(test)));
    runner.on("pass", (test) => file.ended(nameOf(test), "passed"));
    runner.on("pending", (test) => file.ended(nameOf(test), "skipped"));
    runner.on("retry", (test, error) => file.ended(nameOf(test), "failed", error));
    runner.on("hook", (hook) => file.hookStarted(servedBy(hook)));
    runner.on("hook end", () => file.hookEnded());
    runner.on("fail", (failed, error) => {
      wasAborted = wasAborted || failed.type !== "hook";
      if (failed.type !== "hook") return file.ended(nameOf(failed), "failed", error);
      // Mocha gives up the rest of the suite.
      file.fail([...servedBy(failed), ...namesBelow(failed.parent).filter((name) => file.waiting.has(name))], error);
    });
    runner.on("end", () => {
      // Without a failure, the tests that are left are those that --grep leaves out.
      if (!wasAborted) file.waiting.clear();
      file.hookEnded();
      file.finished();
    });
  }
};

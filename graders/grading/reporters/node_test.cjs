// Reports the tests of one file that uses node:test. Node preloads it.
//
// A reporter of Node's own kind gets its events late, so it cannot tell which test ended the process or never returned,
// and it cannot choose tests. This one wraps five methods of Node's Test class. If they go, no test is reported.
"use strict";

const { createHook } = require("async_hooks");
const file = require("./events.cjs").preloadedFile(__filename);

const LATE = /^(?:Error|Warning): Test "(.*?)"(?: at .*?:(\d+):(\d+))? generated asynchronous activity after the test ended/s;

const names = new Map();
let isOutOfWork = false;

const isSuite = (test) => test.constructor.name === "Suite";
const isGroup = (test) => !test.parent || isSuite(test);
const namesBelow = (group) => group.subtests.flatMap((test) => (isSuite(test) ? namesBelow(test) : [names.get(test)]));
const causeOf = (error) => (error && error.code === "ERR_TEST_FAILURE" && error.cause) || error || undefined;

function register(test) {
  const titles = [test.name];
  let above = test.parent;
  for (; isSuite(above); above = above.parent) titles.unshift(above.name);
  const name = file.add(titles, names.get(above));
  if (name) names.set(test, name);
  else Object.assign(test, { fn() {}, skipped: true });
}

function outcomeOf(test) {
  if (test.isTodo || (test.skipped && test.passed)) return "skipped";
  if (!test.passed) return "failed";
  return test.expectFailure ? "xfailed" : "passed";
}

function wrap(Test) {
  const { createSubtest, diagnostic, run, runHook, postRun } = Test;

  Test.createSubtest = function (Factory, title, options, body, overrides) {
    const test = createSubtest.call(this, Factory, title, options, body, { ...overrides, only: undefined });
    if (!isSuite(test)) register(test);
    return test;
  };

  // Only this message tells whose assertion failed after the test had ended.
  Test.diagnostic = function (message, ...rest) {
    const [, title, line, column] = (!this.parent && LATE.exec(message)) || [];
    for (const test of title === undefined ? [] : names.keys()) {
      const isThere = !line || !test.loc || `${test.loc.line}:${test.loc.column}` === `${line}:${column}`;
      if (test.name !== title || !isThere || file.waiting.has(names.get(test))) continue;
      for (let each = test; names.has(each); each = each.parent) file.ended(names.get(each), "failed", message);
    }
    return diagnostic.call(this, message, ...rest);
  };

  Test.run = function (...args) {
    file.started(names.get(this));
    return run.apply(this, args);
  };

  Test.runHook = function (kind, ...args) {
    if (!isGroup(this) || kind.endsWith("Each") || !this.hooks[kind].length) return runHook.call(this, kind, ...args);
    if (this.parent && !namesBelow(this).some(Boolean)) return Promise.resolve();
    file.hookStarted(namesBelow(this));
    const done = runHook.call(this, kind, ...args);
    const failed = (error) => file.fail(namesBelow(this), causeOf(error));
    done.then(() => file.hookEnded(), failed).then(() => file.finished());
    return done;
  };

  Test.postRun = function (...args) {
    const name = names.get(this);
    // When the event loop is empty, Node cancels the test that waits, and also all that have not had their turn.
    isOutOfWork = isOutOfWork || !this.parent;
    const isReported = name && (!isOutOfWork || file.running.has(name));
    // Node starts the next test from within postRun, but only there does it count the subtests that are left.
    const isWhole = this.subtests.every((test) => test.passed || test.isTodo);
    if (isReported) file.ended(name, isWhole ? outcomeOf(this) : "failed", causeOf(this.error) || "a subtest failed");
    const result = postRun.apply(this, args);
    if (isReported && outcomeOf(this) === "failed") file.ended(name, "failed", causeOf(this.error));
    if (isSuite(this) && this.error) file.suiteFailed();
    // A server that a test leaves open keeps the process from ever coming to its end.
    if (!file.waiting.size) file.finished();
    return result;
  };
}

if (file) {
  const finder = createHook({
    init(id, type, trigger, resource) {
      if (type !== "Test" || !resource.createSubtest) return;
      finder.disable();
      wrap(Object.getPrototypeOf(resource));
    },
  }).enable();
  // Node's runner survives an error that is thrown while the file loads.
  process.on("uncaughtExceptionMonitor", (error) => file.counts.size || file.cannotLoad(error));
  process.on("beforeExit", () => file.finished());
}

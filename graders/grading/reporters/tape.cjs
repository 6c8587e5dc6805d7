// Reports the tests of one file that uses tape. Node preloads it.
"use strict";

const { createRequire } = require("module");
const file = require("./events.cjs").preloadedFile(__filename);

const parents = new WeakMap();
const reports = new WeakMap();

function describe({ name, operator, expected, actual, error }) {
  const { inspect } = require("util");
  return error instanceof Error && operator === "error"
    ? error
    : `${name}\nexpected: ${inspect(expected)}\nactual: ${inspect(actual)}`;
}

// An assertion can fail after its test has ended, as when there are more than were planned.
function fail(test, error) {
  for (let each = test; each; each = parents.get(each)) {
    const report = reports.get(each);
    report.error = report.error || error;
    if (!file.running.has(report.name)) file.ended(report.name, "failed", error);
  }
}

function watch(test) {
  const parent = parents.get(test);
  const report = { name: file.add([test.name], parent && reports.get(parent).name) };
  reports.set(test, report);
  if (!report.name) test._skip = true;
  file.started(report.name);
  test.on("test", (subtest) => parents.set(subtest, test));
  test.on("result", (result) => {
    if (typeof result === "object" && !result.ok && !result.todo) fail(test, describe(result));
  });
  test.prependListener("end", () => {
    file.ended(report.name, report.error ? "failed" : test._skip || test._todo ? "skipped" : "passed", report.error);
    // Whether another test follows is not known, and a server that is left open keeps the process from ending.
    file.finished();
  });
}

if (file) {
  const { prototype } = createRequire(file.path)("tape").Test;
  const { run } = prototype;
  prototype.run = function (...args) {
    watch(this);
    return run.apply(this, args);
  };
  let hasCrashed = false;
  process.on("uncaughtExceptionMonitor", (error) => {
    if (process.listenerCount("uncaughtException")) return;
    hasCrashed = true;
    if (file.counts.size) file.fail(file.running.keys(), error);
    else file.cannotLoad(error);
    file.finished(false);
  });
  process.on("beforeExit", () => hasCrashed || file.finished());
}

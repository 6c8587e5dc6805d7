// Reports Jest's tests. It is given as --testRunner and hands on to jest-circus, whose events it sees in any test
// environment. A reporter could neither choose tests nor, before Jest 29.6, tell when one starts.
"use strict";

const { createRequire } = require("module");
const { TestFile } = require("./events.cjs");

// Not every package manager puts jest-circus where the project can import it.
const config = Object.keys(require.cache).find((path) => /\/jest-config\/build\/index\.js$/.test(path));
const circus = createRequire(config)("jest-circus/runner");

const testsBelow = (block) => block.children.flatMap((child) => (child.children ? testsBelow(child) : [child]));
const titlesOf = (entry) => (entry.parent ? [...titlesOf(entry.parent), entry.name] : []);
const firstError = (test) => [test.errors[0]].flat().find(Boolean);

// Jest writes a snapshot file anew if it has entries that no test has used, even with --ci.
function forgetUnusedSnapshots(environment) {
  environment.global[Symbol.for("$$jest-matchers-object")]?.state.snapshotState?._uncheckedKeys?.clear();
}

function listener(file, environment) {
  const names = new Map();
  return ({ name, test, hook }, state) => {
    if (name === "run_start") {
      state.hasFocusedTests = false;
      for (const each of testsBelow(state.rootDescribeBlock)) {
        names.set(each, file.add(titlesOf(each)));
        if (!names.get(each)) each.mode = "skip";
      }
    } else if (name === "test_start") {
      file.started(names.get(test));
    } else if (name === "test_skip" || name === "test_todo") {
      file.ended(names.get(test), "skipped");
    } else if (name === "test_done") {
      file.ended(names.get(test), test.errors.length ? "failed" : test.failing ? "xfailed" : "passed", firstError(test));
    } else if (name === "hook_start" && hook.type.endsWith("All")) {
      file.hookStarted(testsBelow(hook.parent).map((each) => names.get(each)));
    } else if (name === "hook_success" || name === "hook_failure") {
      file.hookEnded();
    } else if (name === "run_finish") {
      for (const [each, its] of names) if (each.errors.length) file.ended(its, "failed", firstError(each));
      forgetUnusedSnapshots(environment);
    }
  };
}

module.exports = async function (globalConfig, projectConfig, environment, runtime, path, ...rest) {
  const file = new TestFile(path);
  const own = environment.handleTestEvent;
  const report = listener(file, environment);
  environment.handleTestEvent = function (event, state) {
    const result = own && own.call(this, event, state);
    if (result && result.then) return result.then(() => report(event, state));
    report(event, state);
  };
  try {
    const result = await (circus.default || circus)(globalConfig, projectConfig, environment, runtime, path, ...rest);
    // Such as an afterAll hook that fails.
    if (result.testExecError) file.cannotLoad(result.failureMessage || result.testExecError);
    return result;
  } catch (error) {
    file.cannotLoad(error);
    throw error;
  } finally {
    file.finished();
  }
};

// What the reporters of all JavaScript runners share: the names of tests, which of them to run, and the events.
// An event is a line [KIND, FILE, ...] of JSON. node_supervisor.py reads them.
"use strict";

// Tests may replace any of these with a mock.
const { openSync, readFileSync, writeSync } = require("fs");
const { inspect } = require("util");
const { stringify } = JSON;
const now = process.hrtime.bigint;

const MAX_TITLE = 200;
const MAX_MESSAGE = 1500;
// In an id, "[" starts the parameters of a case, for which another case may stand in.
const ESCAPED = /[[\p{Cc}\p{Cs}\u2028\u2029]/gu;

const { FRESHBENCH_EVENTS, FRESHBENCH_SELECTION } = process.env;
// A process that a test starts must not report.
delete process.env.FRESHBENCH_EVENTS;
delete process.env.FRESHBENCH_SELECTION;
const output = FRESHBENCH_EVENTS ? openSync(FRESHBENCH_EVENTS, "a") : null;
// {only, skip} by the absolute path of each file to run. It is null if the files are only to be listed.
const selection = FRESHBENCH_SELECTION ? JSON.parse(readFileSync(FRESHBENCH_SELECTION, "utf8")) : null;

function emit(...event) {
  if (output !== null) writeSync(output, `\n${stringify(event)}\n`);
}

// ">>" is kept free to mark a subtest.
function printable(title) {
  const short = [...String(title)].slice(0, MAX_TITLE).join("");
  const escaped = short.replace(ESCAPED, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return escaped.replace(/>(?=>)/g, "> ");
}

function messageOf(error) {
  if (error === undefined || typeof error === "string") return (error || "").slice(0, MAX_MESSAGE);
  try {
    const { message = "", stack = inspect(error) } = Object(error);
    return (stack.includes(message) ? stack : `${message}\n${stack}`).slice(0, MAX_MESSAGE);
  } catch {
    return "an error that cannot be shown";
  }
}

class TestFile {
  constructor(path) {
    const { only, skip } = selection[path] || { only: [], skip: [] };
    this.path = path;
    this.only = only && new Set(only);
    this.skip = new Set(skip);
    this.counts = new Map();
    this.wanted = new Set();
    this.waiting = new Set();
    this.running = new Map();
    this.isInHook = false;
  }

  // Returns the test's name, or null if it is not to run. Equal names are numbered in the order of these calls.
  add(titles, parent) {
    const plain = (parent ? `${parent} >> ` : "") + titles.map(printable).join(" > ");
    const count = (this.counts.get(plain) || 0) + 1;
    this.counts.set(plain, count);
    const name = count > 1 ? `${plain} #${count}` : plain;
    if (!parent) {
      if (this.only && !this.only.size) emit("found", this.path, name);
      if (this.skip.has(name) || (this.only && !this.only.has(name))) return null;
    }
    this.wanted.add(name);
    this.waiting.add(name);
    return name;
  }

  started(name) {
    if (!name || this.running.has(name)) return;
    this.hookEnded();
    this.running.set(name, now());
    emit("started", this.path, name);
  }

  // A test may end again. It has passed only if it passed each time.
  ended(name, outcome, error) {
    if (!name) return;
    this.hookEnded();
    const seconds = this.running.has(name) ? Number(now() - this.running.get(name)) / 1e9 : 0;
    this.running.delete(name);
    this.waiting.delete(name);
    emit("ended", this.path, name, outcome, seconds, messageOf(error));
  }

  fail(names, error) {
    for (const name of [...names]) this.ended(name, "failed", error);
  }

  // These tests are to blame if the hook never ends. A hook that runs within a test is part of that test.
  hookStarted(names) {
    const served = names.filter(Boolean);
    if (this.running.size || !served.length) return;
    this.hookEnded();
    this.isInHook = true;
    emit("hook started", this.path, served);
  }

  hookEnded() {
    if (this.isInHook) emit("hook ended", this.path);
    this.isInHook = false;
  }

  suiteFailed() {
    emit("suite failed", this.path);
  }

  cannotLoad(error) {
    if (this.wanted.size) this.fail(this.wanted, error);
    else emit("cannot load", this.path, messageOf(error));
  }

  // Unless a file has finished, it is started again for the tests that have no result.
  finished(isAtEnd = true) {
    emit("finished", this.path, isAtEnd && !this.waiting.size && !this.isInHook);
  }
}

function listFiles(paths) {
  for (const path of paths) emit("file", path);
  process.exit(0);
}

// For a reporter that Node preloads. It returns null in a process or thread that a test has started.
function preloadedFile(reporter) {
  const place = process.execArgv.indexOf(`--require=${reporter}`);
  if (place >= 0) process.execArgv.splice(place, 1);
  return selection && new TestFile(Object.keys(selection)[0]);
}

module.exports = { TestFile, listFiles, preloadedFile, selection };

// Reports Vitest's tests. Versions 1 and 2 give a reporter their tasks, and later versions give it test modules.
import { createRequire } from "node:module";

const { TestFile, listFiles, selection } = createRequire(import.meta.url)("./events.cjs");

const OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };

// Both kinds are read into the same plain tree.
function fromTask(task) {
  const { state, errors = [], retryCount } = task.result || {};
  const outcome = OUTCOMES[state] || OUTCOMES[task.mode];
  const children = task.tasks && task.tasks.map(fromTask);
  return { id: task.id, title: task.name, outcome, errors, retryCount, fails: task.fails, children };
}

function fromEntity(entity) {
  const { id, name: title, options = {} } = entity;
  if (entity.type !== "test") {
    return { id, title, errors: entity.errors(), children: [...entity.children].map(fromEntity) };
  }
  const { state, errors = [] } = entity.result() || {};
  const { retryCount } = entity.diagnostic() || {};
  return { id, title, outcome: state === "pending" ? undefined : state, errors, retryCount, fails: options.fails };
}

const testsBelow = (node) => (node.children ? node.children.flatMap(testsBelow) : [node]);

class Module {
  constructor(path, tree) {
    this.file = new TestFile(path);
    this.names = new Map();
    this.tests = testsBelow(tree);
    const add = (node, titles) => {
      if (!node.children) this.names.set(node.id, this.file.add(titles));
      else for (const child of node.children) add(child, [...titles, child.title]);
    };
    add(tree, []);
  }

  testEnded({ id, outcome, errors, retryCount, fails }) {
    const name = this.names.get(id);
    if (!outcome || !this.file.waiting.has(name)) return;
    const ifPassed = retryCount ? "failed" : fails ? "xfailed" : "passed";
    this.file.ended(name, outcome === "passed" ? ifPassed : outcome, errors[0]);
  }

  // A worker sends its news in batches, and none once a test spins. So the next test counts as started.
  expectNext() {
    if (!this.file.running.size) this.file.started([...this.file.waiting][0]);
  }

  // Vitest names the test that ran last before an unhandled error. Without a name, the whole file fails.
  blame(error) {
    if (error.VITEST_TEST_PATH !== this.file.path) return;
    const named = this.tests.filter((test) => test.title === error.VITEST_TEST_NAME);
    this.file.fail((named.length ? named : this.tests).map((test) => this.names.get(test.id)), error);
  }

  // The errors of a suite are those of its hooks, or of loading the file.
  ended(tree) {
    const visit = (node) => {
      if (!node.children) {
        const hasFailed = node.outcome === "failed";
        return hasFailed ? this.file.ended(this.names.get(node.id), "failed", node.errors[0]) : this.testEnded(node);
      }
      const names = testsBelow(node).map((test) => this.names.get(test.id));
      if (node.errors.length) this.file.fail(names, node.errors[0]);
      node.children.forEach(visit);
    };
    visit(tree);
    if (tree.errors.length && !this.names.size) this.file.cannotLoad(tree.errors[0]);
    this.file.finished();
  }
}

export default class Reporter {
  modules = new Map();

  onInit(vitest) {
    this.vitest = vitest;
    this.hasModules = parseInt(vitest.version, 10) >= 3;
  }

  // A file that runs in several projects has another id in each.
  moduleOf(path, tree) {
    const known = this.modules.get(tree.id);
    if (!known || !known.names.size) this.modules.set(tree.id, new Module(path, tree));
    return this.modules.get(tree.id);
  }

  onTestRunStart(specifications) {
    if (!selection) listFiles(specifications.map((each) => each.moduleId));
  }

  onTestModuleCollected(module) {
    this.moduleOf(module.moduleId, fromEntity(module)).expectNext();
  }

  onTestCaseResult(test) {
    const module = this.modules.get(test.module.id);
    module?.testEnded(fromEntity(test));
    module?.expectNext();
  }

  onTestModuleEnd(module) {
    const tree = fromEntity(module);
    this.moduleOf(module.moduleId, tree).ended(tree);
  }

  onPathsCollected(paths = []) {
    if (!selection) listFiles(paths);
  }

  onCollected(files = []) {
    if (!this.hasModules) for (const file of files) this.update(file);
  }

  onTaskUpdate(packs) {
    if (this.hasModules) return;
    const tasks = packs.map(([id]) => this.vitest.state.idMap.get(id)).filter(Boolean);
    for (const file of new Set(tasks.map((task) => task.file || task))) this.update(file);
  }

  onFinished(files = [], errors = []) {
    if (this.hasModules) return;
    for (const file of files) this.update(file);
    this.onTestRunEnd(files, errors);
  }

  onTestRunEnd(_, errors = []) {
    for (const error of errors) for (const module of this.modules.values()) module.blame(Object(error));
  }

  update(file) {
    const tree = fromTask(file);
    const module = this.moduleOf(file.filepath, tree);
    if (tree.outcome) return module.ended(tree);
    for (const test of testsBelow(tree)) module.testEnded(test);
    module.expectNext();
  }
}

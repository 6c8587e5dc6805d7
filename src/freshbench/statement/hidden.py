"""What the tests that a solver must make pass actually use."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from freshbench.statement.syntax import Function, dotted, last_name, strings
from freshbench.statement.trees import Edited, Trees

_PATH = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")
_SET_UP = ("setup", "teardown", "asyncsetup", "__init__")
_EXPECTS = re.compile(r"raises|warns|RaisesGroup|RaisesExc|assert(?:Raises|Warns)(?:Regexp?)?")


class Hidden:
    """The FAIL_TO_PASS tests, all that they refer to among the test files, and the changed data files."""

    def __init__(self, trees: Trees, fail_to_pass: Sequence[str]) -> None:
        changed = {file.path for file in trees.tests}
        homes = {test.partition("::")[0] for test in fail_to_pass} - changed
        self.files = [*trees.tests, *map(trees.file, sorted(homes))]
        wanted = {test.partition("[")[0].rpartition("::")[2] for test in fail_to_pass}
        roots = list(_reached(self.files, wanted))
        self.nodes = [node for root in roots for node in ast.walk(root)]
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        data = [line for file in trees.tests if not _holds_tests(file) for line in file.added if line.strip()]
        self.strings = list(dict.fromkeys([*(text for root in roots for text in strings(root)), *data]))
        self.keywords = {node.arg for node in self.nodes if isinstance(node, ast.keyword) and node.arg}
        named = [text for text in self.strings if _PATH.fullmatch(text)]
        in_data = {name for line in data for name in re.findall(r"\.(\w+)|(\w+)[(=]", line) for name in name}
        self.members = {node.attr for node in self.nodes if isinstance(node, ast.Attribute)} | in_data
        self.members |= {part for text in named for part in text.split(".")} | self.keywords
        self.names = self.members | {node.id for node in self.nodes if isinstance(node, ast.Name)}
        ours = trees.modules - sys.stdlib_module_names | {trees.module_name(file.path) for file in trees.source}
        self.paths = {path for path in (*self._paths(), *named) if "." in path or path in ours}
        self.paths = {path for path in self.paths if path.partition(".")[0] in ours}
        """The full names by which they reach into the project, such as `pkg.module.name`."""
        self.text = "\n".join([*self.names, *self.strings, *wanted, *(file.path for file in self.files)])

    def expected_errors(self) -> set[str]:
        named = {name for name in self.names if re.fullmatch(r"[A-Z]\w*(?:Error|Warning|Exception|Group)", name)}
        first = [call.args[0] for call in self.calls if call.args and _EXPECTS.fullmatch(last_name(call.func))]
        return named | {name for node in first for part in ast.walk(node) if (name := last_name(part))[:1].isupper()}

    def expected_messages(self) -> list[str]:
        """Texts and patterns that they look for in an error, a warning or an output."""
        nodes: list[ast.AST] = [n.value for n in self.nodes if isinstance(n, ast.keyword) and n.arg == "match"]
        for call in self.calls:
            if re.fullmatch(r"assert\w*Regexp?", name := last_name(call.func)):
                nodes += call.args[1:2]
            elif name in ("match", "search", "assertIn", "startswith", "endswith", "fnmatch_lines"):
                nodes += call.args[:1]
        nodes += [n.left for n in self.nodes if isinstance(n, ast.Compare) and isinstance(n.ops[0], ast.In)]
        return [text for node in nodes for text in strings(node)]

    def _paths(self) -> Iterator[str]:
        bound: dict[str, set[str]] = defaultdict(set)
        stars = []
        for node in (node for file in self.files for node in ast.walk(file.new.tree)):
            for name, path in _imported(node):
                bound[name].add(path)
                stars += [path.removesuffix("*")] * (name == "*")
        chains = [chain for node in self.nodes if (chain := dotted(node))]
        for call in self.calls:  # getattr(module, "name"), and the forms of patching
            if len(call.args) > 1 and isinstance(call.args[1], ast.Constant) and (owner := dotted(call.args[0])):
                chains += [f"{owner}.{name}" for name in strings(call.args[1])]
        for chain in chains:
            root, dot, rest = chain.partition(".")
            yield from (path + dot + rest for path in bound.get(root) or [star + root for star in stars])
        yield from (path for node in self.nodes for _, path in _imported(node))


def _holds_tests(file: Edited) -> bool:
    """A Python file with neither a definition nor an import is a test's input."""
    return file.is_python and any(
        isinstance(n, Function | ast.Import | ast.ImportFrom) for n in ast.walk(file.new.tree)
    )


def _imported(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the full name of what it means."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            root = alias.name.partition(".")[0]
            yield from [(alias.asname, alias.name)] if alias.asname else [(root, root), ("", alias.name)]
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, f"{node.module}.{alias.name}" if node.module else alias.name


def _reached(files: Iterable[Edited], tests: set[str]) -> Iterator[ast.AST]:
    """The tests, the helpers and fixtures that they name, and what runs when their files are imported."""
    defined: dict[str, list[ast.AST]] = defaultdict(list)
    pending: list[ast.AST] = []
    for file in files:
        old = {ast.dump(statement) for statement in file.old.tree.body}
        for statement in file.new.tree.body:
            if isinstance(statement, Function | ast.ClassDef):
                defined[statement.name].append(statement)
                continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    defined[node.id].append(statement)
            pending += [statement] * (ast.dump(statement) not in old and not isinstance(statement, ast.Assign))
        for node in ast.walk(file.new.tree):
            if isinstance(node, Function) and (node.name in tests or "autouse=True" in _decorators(node)):
                pending.append(node)
            elif isinstance(node, ast.ClassDef):
                pending += _class_parts(node, tests, defined)
    seen: set[ast.AST] = set()
    while pending:
        if (root := pending.pop(0)) not in seen:
            seen.add(root)
            yield root
            names = (node.arg if isinstance(node, ast.arg) else last_name(node) for node in ast.walk(root))
            pending += [node for name in names for node in defined.pop(name, ())]


def _class_parts(owner: ast.ClassDef, tests: set[str], defined: dict[str, list[ast.AST]]) -> list[ast.AST]:
    """What runs with a wanted test of this class. Its helper methods go into `defined`."""
    methods = [node for node in owner.body if isinstance(node, Function)]
    if not any(method.name in tests for method in methods):
        return []
    for method in methods:
        if not method.name.startswith("test"):
            defined[method.name].append(method)
    others = [node for node in owner.body if not isinstance(node, Function) or node.name.lower().startswith(_SET_UP)]
    return [*others, *owner.bases, *owner.decorator_list]


def _decorators(function: Function) -> str:
    return " ".join(map(ast.unparse, function.decorator_list))

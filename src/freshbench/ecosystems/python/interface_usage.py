"""Finds the names, strings and errors that the FAIL_TO_PASS tests use, through their helpers and fixtures too."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from freshbench.ecosystems.python.interface_syntax import (
    Function,
    ParsedFile,
    PythonChange,
    assigned_names,
    dotted,
    last_name,
    strings,
)

_PATH = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")
_NAME_IN_DATA = re.compile(r"\.(\w+)|(\w+)[(=]")
_SET_UP = ("setup", "teardown", "asyncsetup", "__init__")
_EXPECTS = re.compile(r"raises|warns|RaisesGroup|RaisesExc|assert(?:Raises|Warns)(?:Regexp?)?")


class HiddenTests:
    """The FAIL_TO_PASS tests, all that they refer to among the test files, and the changed data files."""

    def __init__(self, change: PythonChange, fail_to_pass: Sequence[str]) -> None:
        changed = {file.path for file in change.tests}
        unchanged = {test.partition("::")[0] for test in fail_to_pass} - changed
        self.files = [*change.tests, *map(change.file, sorted(unchanged))]
        wanted = {test.partition("[")[0].rpartition("::")[2] for test in fail_to_pass}
        roots = list(_reachable(self.files, wanted))
        self.nodes = [node for root in roots for node in ast.walk(root)]
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        data = [line for file in change.tests if not _holds_tests(file) for line in file.added if line.strip()]
        self.strings = list(dict.fromkeys([*(text for root in roots for text in strings(root)), *data]))
        self.keywords = {node.arg for node in self.nodes if isinstance(node, ast.keyword) and node.arg}
        named = [text for text in self.strings if _PATH.fullmatch(text)]
        in_data = {name for groups in _NAME_IN_DATA.findall("\n".join(data)) for name in groups}
        self.members = {node.attr for node in self.nodes if isinstance(node, ast.Attribute)} | in_data
        self.members |= {part for text in named for part in text.split(".")} | self.keywords
        self.names = self.members | {node.id for node in self.nodes if isinstance(node, ast.Name)}
        ours = change.project_modules()
        self.paths = {path for path in (*self._paths(), *named) if "." in path or path in ours}
        self.paths = {path for path in self.paths if path.partition(".")[0] in ours}
        """The full names by which the tests reach into the project, such as `pkg.module.name`."""
        self.text = "\n".join([*self.names, *self.strings, *wanted, *(file.path for file in self.files)])

    def expected_errors(self) -> set[str]:
        named = {name for name in self.names if re.fullmatch(r"[A-Z]\w*(?:Error|Warning|Exception|Group)", name)}
        for call in self.calls:
            if call.args and _EXPECTS.fullmatch(last_name(call.func)):
                named.update(name for name in map(last_name, ast.walk(call.args[0])) if name[:1].isupper())
        return named

    def expected_messages(self) -> list[str]:
        """Texts and patterns that the tests look for in an error, a warning or an output."""
        nodes: list[ast.AST] = [n.value for n in self.nodes if isinstance(n, ast.keyword) and n.arg == "match"]
        for call in self.calls:
            name = last_name(call.func)
            if re.fullmatch(r"assert\w*Regexp?", name):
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
                if name == "*":
                    stars.append(path.removesuffix("*"))
        chains = list(filter(None, map(dotted, self.nodes)))
        for call in self.calls:  # getattr(module, "name"), and the forms of patching
            if len(call.args) > 1 and isinstance(call.args[1], ast.Constant) and dotted(call.args[0]):
                chains += [f"{dotted(call.args[0])}.{name}" for name in strings(call.args[1])]
        for chain in chains:
            root, dot, rest = chain.partition(".")
            yield from (path + dot + rest for path in bound.get(root) or [star + root for star in stars])
        yield from (path for node in self.nodes for _, path in _imported(node))


def _holds_tests(file: ParsedFile) -> bool:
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


def _reachable(files: Iterable[ParsedFile], tests: set[str]) -> Iterator[ast.AST]:
    """The tests, the helpers and fixtures that they name, and what runs when their files are imported."""
    defined: dict[str, list[ast.AST]] = defaultdict(list)
    pending: list[ast.AST] = []
    for file in files:
        old = {ast.dump(statement) for statement in file.old.tree.body}
        for statement in file.new.tree.body:
            if isinstance(statement, Function | ast.ClassDef):
                defined[statement.name].append(statement)
                continue
            for name in assigned_names(statement):
                defined[name].append(statement)
            if ast.dump(statement) not in old and not isinstance(statement, ast.Assign):
                pending.append(statement)
        for node in ast.walk(file.new.tree):
            if isinstance(node, Function) and (node.name in tests or "autouse=True" in _decorators(node)):
                pending.append(node)
            elif isinstance(node, ast.ClassDef):
                pending += _class_parts(node, tests, defined)
    seen: set[ast.AST] = set()
    while pending:
        root = pending.pop(0)
        if root not in seen:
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

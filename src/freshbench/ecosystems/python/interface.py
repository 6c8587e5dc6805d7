"""Python's `InterfaceAnalyzer`: finds the new names, parameters, messages, values and errors that hidden tests use.

Files in other languages are read as plain words, so the analyzer also serves projects that have none of their own.
"""

import ast
import io
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.ecosystems.literals import StringVersions, TestLiterals, needed_literals
from freshbench.ecosystems.python.interface_syntax import (
    Definition,
    Function,
    ParsedFile,
    PythonChange,
    definitions,
    last_name,
    strings,
)
from freshbench.ecosystems.python.interface_usage import HiddenTests
from freshbench.formats.fix_lines import FixCode
from freshbench.formats.keywords import has_word
from freshbench.model.statement import Need

_BUILT_IN = {name for kind in (dict, list, set, str, int, Exception, io.TextIOWrapper) for name in dir(kind)}
_TEST_NAME = re.compile(r"^\s*(?:async )?(?:def (?=test)|class (?=Test|\w+Tests?\b))(\w+)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*"|//.*|(?:^|\s)#\s.*|^\s*/?\*[*\s].*""", re.MULTILINE)
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_READS_CALLS = {"call_args", "call_args_list", "mock_calls", "assert_any_call", "assert_has_calls"}
_READS_CALLS |= {"assert_called_with", "assert_called_once_with", "assert_awaited_with", "assert_awaited_once_with"}


class PythonInterfaceAnalyzer:
    def fix_code(self, trees: ChangeTrees) -> FixCode:
        return _fix_code(PythonChange(trees))

    def analyze(self, trees: ChangeTrees, fail_to_pass: Sequence[str]) -> InterfaceAnalysis:
        change = PythonChange(trees)
        hidden = HiddenTests(change, fail_to_pass)
        new_tests = _TEST_NAME.findall("\n".join(line for file in change.tests for line in file.added))
        new_tests += [file.path.rpartition("/")[2] for file in change.tests if file.is_new and "_" in file.path]
        # A test's input file may be broken Python on purpose.
        inputs = {file.path for file in hidden.files if "test" not in file.path.rpartition("/")[2]}
        unparsed = [file.path for file in (*change.source, *change.tests) if file.adds_unparsed_code]
        return InterfaceAnalysis(
            fix=_fix_code(change),
            needs=_needs(change, hidden),
            test_text=hidden.text,
            used_names=hidden.names,
            docstrings=dict(_docstrings(change, hidden)),
            new_test_names=set(new_tests),
            unparsed_files=[path for path in unparsed if path not in inputs],
        )


def _fix_code(change: PythonChange) -> FixCode:
    fix = FixCode(removed=[], added=[], code=[], logic=[], logic_and_comments=[])
    for file in change.source:
        logic = file.added_logic
        comments = [line.strip() for line in file.added if line.lstrip().startswith("# ")]
        fix.removed.extend(file.removed)
        fix.added.extend(file.added)
        fix.code.extend(file.added_code)
        fix.logic.extend(logic)
        fix.logic_and_comments.extend(logic + comments)
    return fix


def _docstrings(change: PythonChange, hidden: HiddenTests) -> Iterator[tuple[str, str]]:
    for file in change.source:
        for (owner, name, role), definition in definitions(file.new.tree).items():
            is_used = role == "own" and name in hidden.names and not name.startswith("_")
            if is_used and isinstance(definition.node, Function | ast.ClassDef):
                yield ".".join(filter(None, [owner, name])), ast.get_docstring(definition.node) or ""


def _needs(change: PythonChange, hidden: HiddenTests) -> list[Need]:
    found: dict[str, Need] = {}
    for need in _needed_names(change, hidden):
        found.setdefault(need.text, need)
    named = {part for need in found.values() for text in (need.text, *need.words) for part in text.split(".")}
    for find in (_needed_errors, _needed_literals, _needed_calls):
        for need in find(change, hidden):
            if need.kind not in ("value", "exception") or need.text not in named:
                found.setdefault(need.text, need)
    if not any(file.is_python for file in change.tests):
        for word in _new_words(change):
            found.setdefault(word, Need(kind="name", text=word, words=(word,), line=f"`{word}`"))
    return list(found.values())


def _new_words(change: PythonChange) -> list[str]:
    """For a language that we cannot parse: the words of code that the fix and the tests add, and the base lacks."""
    added = "\n".join(line for file in change.source if not file.is_python for line in file.added)
    used = "\n".join(line for file in change.tests for line in file.added)
    in_code = (set(re.findall(r"[^\W\d]\w{2,}", _STRING_OR_COMMENT.sub(" ", text))) for text in (added, used))
    return [word for word in sorted(set.intersection(*in_code)) if not change.trees.base_has_word(word)]


def _needed_names(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    files = sorted((file for file in change.source if file.is_python), key=lambda file: file.path.endswith(".pyi"))
    old = {file.path: definitions(file.old.tree) for file in files}
    new = {file.path: definitions(file.new.tree) for file in files}
    # A definition that only moves from one changed file to another is not new.
    known = {key for defined in old.values() for key in defined}
    top_level: dict[str, Definition] = {}
    for defined in new.values():
        top_level |= {name: found for (owner, name, role), found in defined.items() if not owner and role == "own"}
    explained = set()
    for file in files:
        module = change.module_name(file.path)
        for key, definition in sorted(new[file.path].items(), key=lambda item: item[0][2] != "own"):
            needs: list[Need] = []
            if key in old[file.path]:
                needs += _new_parameters(definition, old[file.path][key], module, hidden, change.trees)
            elif not definition.owner:
                origin = top_level.get(definition.name, definition)
                needs += _top_level_names(definition, origin, module, hidden, moved=key in known)
            elif key not in known:
                in_new_class = ("", definition.owner, "own") not in known and definition.owner in hidden.names
                if _is_needed_member(definition, hidden, change.trees, in_new_class=in_new_class):
                    needs.append(_name_need(f"{module}.{definition.owner}.{definition.name}", definition))
            if needs:
                explained.add(definition.name)
            yield from needs
        if file.is_new and any(f"{path}.".startswith(f"{module}.") for path in hidden.paths):
            yield Need(kind="name", text=module, words=(module,), line=f"`{module}`: a new module")
    for file in change.source:
        yield from _dynamic_names(file, hidden, change.trees, explained)


def _top_level_names(
    definition: Definition, origin: Definition, module: str, hidden: HiddenTests, *, moved: bool
) -> Iterator[Need]:
    """One need for each module that the tests take the name from. `origin` is what an import or export refers to."""
    uses = (use for path in hidden.paths for use in re.finditer(rf"\.{re.escape(definition.name)}(?!\w)", path))
    # A function may have the name of its module, and a use of the module is not a use of the function.
    homes = {use.string[: use.start()] for use in uses if use.string[: use.end()] != module}
    for home in sorted(homes):
        # A relative import in a test gives only the end of the module's name.
        if f".{module}".endswith(f".{home}"):
            yield _name_need(f"{module}.{definition.name}", origin)
        elif not moved and definition.kind != "import":
            yield _name_need(f"{home}.{definition.name}", origin)


def _is_needed_member(member: Definition, hidden: HiddenTests, trees: ChangeTrees, *, in_new_class: bool) -> bool:
    name = member.name
    if name not in hidden.members or name.startswith("__") or member.kind == "import":
        return False
    # Nothing in the base commit says what a new class offers, however common the name is.
    if in_new_class or not trees.base_has_word(name):
        return True
    if member.inherits and (name in _BUILT_IN or trees.base_has_text(f"def {name}(")):
        return False
    # A test that reads `.name` of some other object does not need this member.
    is_called = member.kind == "function" and any(last_name(call.func) == name for call in hidden.calls)
    exists_elsewhere = name in _BUILT_IN or (not is_called and trees.base_has_text(f".{name}"))
    return member.owner in hidden.names or not exists_elsewhere


def _name_need(path: str, definition: Definition) -> Need:
    words = [".".join(path.split(".")[-2:])]
    if definition.parameters:
        words.append(definition.name + definition.signature)
    line = f"`{path}{definition.signature}`: a new {_describe(definition)}"
    return Need(kind="name", text=path, words=tuple(words), line=line)


def _describe(definition: Definition) -> str:
    function = "method" if definition.owner else "function"
    noun = {"function": function, "value": "attribute", "class": "class"}.get(definition.kind, "name")
    match definition.node:
        case ast.AsyncFunctionDef():
            return f"async {noun}"
        case ast.FunctionDef(decorator_list=decorators):
            return next((name for name in map(last_name, decorators) if name in ("classmethod", "staticmethod")), noun)
        case ast.ClassDef(bases=bases):
            names = [f"`{name}`" for name in map(last_name, bases) if name[:1].isupper()]
            return f"subclass of {', '.join(names)}" if names else noun
    return noun


def _new_parameters(
    after: Definition, before: Definition, module: str, hidden: HiddenTests, trees: ChangeTrees
) -> Iterator[Need]:
    if after.name == "__init__":  # Its parameters are listed with its class.
        return
    most_arguments = max((len(call.args) for call in hidden.calls if last_name(call.func) == after.name), default=0)
    old_parameters = before.parameters

    def is_passed_by_name(name: str) -> bool:
        if name not in hidden.members:
            return False
        return after.name in hidden.names or not (after.name.startswith("_") or trees.base_has_word(name))

    used = [
        name
        for position, name in enumerate(after.parameters)
        if name not in old_parameters and (before.positions <= position < most_arguments or is_passed_by_name(name))
    ]
    if used:
        path = ".".join(filter(None, (module, after.owner, after.name)))
        line = f"`{path}{after.signature}`: `{'`, `'.join(used)}` {'is' if len(used) == 1 else 'are'} new"
        yield Need(kind="parameter", text=path, words=(after.name, *used), line=line)


def _dynamic_names(file: ParsedFile, hidden: HiddenTests, trees: ChangeTrees, explained: set[str]) -> Iterator[Need]:
    """Names that have no plain definition: set with `setattr`, taken from `**kwargs`, or written in C."""
    used = {node.attr for node in hidden.nodes if isinstance(node, ast.Attribute)} | hidden.keywords
    used |= {part for path in hidden.paths for part in path.split(".")}
    pattern = r"""['"](\w+)['"]|\.(\w+) = """ if file.is_python else r"(\w+)()"
    added = {quoted or assigned for line in file.added_code for quoted, assigned in re.findall(pattern, line)}
    for name in sorted(added & used - explained):
        is_new_key = name in hidden.keywords and not re.search(rf"['\"]{name}['\"]|\b{name} ?[=:]", file.before)
        is_read_from_kwargs = is_new_key and re.search(rf"(?:get\(|pop\(|\[)['\"]{name}['\"]", file.after)
        if is_read_from_kwargs or not trees.base_has_word(name):
            explained.add(name)
            noun = "keyword argument" if name in hidden.keywords else "name"
            yield Need(kind="name", text=name, words=(name,), line=f"`{name}`: a new {noun}")


def _needed_literals(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    files = [StringVersions(_strings(file, new=False), _strings(file, new=True)) for file in change.source]
    tested = "\n".join(text for file in hidden.files for text in strings(file.old.tree))
    tests = TestLiterals(hidden.strings, hidden.expected_messages(), tested)
    # Only names in code count as known. A word in a data file does not say what the code should do with it.
    names = {last_name(node) for file in change.source for node in ast.walk(file.old.tree)}
    added = "\n".join(line for file in change.source for line in file.added_code)
    return needed_literals(change.trees, files, tests, names, added)


def _needed_errors(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    raised = "\n".join(line for file in change.source for line in file.added_code if not line.startswith("except"))
    before = "\n".join(line for file in change.source for line in file.removed)
    for name in sorted(hidden.expected_errors()):
        if has_word(raised, name) and not has_word(before, name):
            yield Need(kind="exception", text=name, words=(name,), line=f"`{name}`")


def _needed_calls(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    """A test that reads the arguments given to a mock asks for one way of writing the fix."""
    if hidden.members.isdisjoint(_READS_CALLS):
        return
    patches = (call for call in hidden.calls if last_name(call.func) in ("patch", "object", "setattr", "spy"))
    targets = {text.rpartition(".")[2] for call in patches for argument in call.args[:2] for text in strings(argument)}
    edited = {
        last_name(node.func)
        for file in change.source
        for node in ast.walk(file.new.tree)
        if isinstance(node, ast.Call) and file.added_by_number.keys() & range(node.lineno, (node.end_lineno or 0) + 1)
    }
    yield from (Need(kind="call", text=name, words=(name,)) for name in sorted(targets & edited - {""}))


def _strings(file: ParsedFile, *, new: bool) -> list[tuple[str, str]]:
    """Each string with the class that holds it. A value that one class knows may still be new to another class."""
    if file.is_python:
        parts = (file.new if new else file.old).tree.body
        return [(part.name if isinstance(part, ast.ClassDef) else "", text) for part in parts for text in strings(part)]
    lines = file.added_code if new else [line.strip() for line in file.before.split("\n")]
    found = []
    for line in lines:
        quoted = [double or single for double, single in _QUOTED.findall(line)]
        found += [("", text) for text in quoted or [line]]
    return found

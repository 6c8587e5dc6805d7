"""The names and parameters that the fix introduces and the hidden tests use."""

import ast
import io
import re
from collections.abc import Iterator

from freshbench.model.statement import Need
from freshbench.statement.definitions import Definition, definitions
from freshbench.statement.hidden import Hidden
from freshbench.statement.syntax import last_name
from freshbench.statement.trees import Edited, Trees

_BUILT_IN = {name for kind in (dict, list, set, str, int, Exception, io.TextIOWrapper) for name in dir(kind)}


def needed_names(trees: Trees, hidden: Hidden) -> Iterator[Need]:
    modules = sorted((file for file in trees.source if file.is_python), key=lambda file: file.path.endswith(".pyi"))
    old = {file.path: definitions(file.old.tree) for file in modules}
    # What only moves from one changed file to another is not new.
    known = {key: one for before in old.values() for key, one in before.items()}
    new = {file.path: definitions(file.new.tree) for file in modules}
    own = {one.name: one for now in new.values() for key, one in now.items() if key[::2] == ("", "own")}
    explained = set()
    for file in modules:
        module, now = trees.module_name(file.path), new[file.path]
        for key, one in sorted(now.items(), key=lambda item: item[0][2] != "own"):
            if before := old[file.path].get(key):
                found = _parameters(one, before, module, hidden, trees)
            elif one.owner:
                in_new = ("", one.owner, "own") not in known and one.owner in hidden.names
                found = _member(one, module, hidden, trees, in_new=in_new) if key not in known else iter(())
            else:
                found = _top_level(one, own.get(one.name, one), module, hidden, moved=key in known)
            for need in found:
                explained.add(one.name)
                yield need
        if trees.is_new(file) and any(f"{path}.".startswith(f"{module}.") for path in hidden.paths):
            yield Need(kind="name", text=module, words=(module,), line=f"`{module}`: a new module")
    for file in trees.source:
        yield from _made_otherwise(file, hidden, trees, explained)


def _top_level(one: Definition, origin: Definition, module: str, hidden: Hidden, *, moved: bool) -> Iterator[Need]:
    """`origin` is what an import or an export stands for, if the fix defines that."""
    # A function may share its name with its module, which is then no use of the function.
    places = (found for path in hidden.paths for found in re.finditer(rf"\.{re.escape(one.name)}(?!\w)", path))
    homes = {found.string[: found.start()] for found in places if found.string[: found.end()] != module}
    for home in sorted(homes):
        # A relative import in a test gives only the end of the module's name.
        here = f".{module}".endswith(f".{home}")
        if here or not (moved or one.kind == "import"):
            yield _name(f"{module if here else home}.{one.name}", origin)


def _member(one: Definition, module: str, hidden: Hidden, trees: Trees, *, in_new: bool) -> Iterator[Need]:
    """Nothing in the base tree says what a new class offers, however common the name."""
    if one.name not in hidden.members or one.name.startswith("__") or one.kind == "import":
        return
    if not in_new and trees.base_has(one.name):
        inherited = one.inherits and (one.name in _BUILT_IN or trees.base_has_text(f"def {one.name}("))
        # A test that reads `.name` of some other object does not need this one.
        is_called = one.kind == "function" and any(last_name(call.func) == one.name for call in hidden.calls)
        elsewhere = one.name in _BUILT_IN or (not is_called and trees.base_has_text(f".{one.name}"))
        if inherited or (one.owner not in hidden.names and elsewhere):
            return
    yield _name(f"{module}.{one.owner}.{one.name}", one)


def _name(path: str, one: Definition) -> Need:
    what = {"function": "method" if one.owner else "function", "value": "attribute", "class": "class"}.get(one.kind)
    if isinstance(one.node, ast.AsyncFunctionDef):
        what = f"async {what}"
    if isinstance(one.node, ast.ClassDef) and (bases := [b for b in map(last_name, one.node.bases) if b[:1].isupper()]):
        what = f"subclass of `{'`, `'.join(bases)}`"
    if isinstance(one.node, ast.FunctionDef):
        what = next((m for m in map(last_name, one.node.decorator_list) if m in ("classmethod", "staticmethod")), what)
    words = (".".join(path.split(".")[-2:]), *[one.name + one.signature] * bool(one.parameters))
    return Need(kind="name", text=path, words=words, line=f"`{path}{one.signature}`: a new {what or 'name'}")


def _parameters(one: Definition, before: Definition, module: str, hidden: Hidden, trees: Trees) -> Iterator[Need]:
    if one.name == "__init__":  # its class stands for it
        return
    calls = [call for call in hidden.calls if last_name(call.func) == one.name]
    longest = max((len(call.args) for call in calls), default=0)
    used = [
        name
        for place, name in enumerate(one.parameters)
        if name not in before.parameters
        if before.positions <= place < longest
        or (name in hidden.members and (one.name in hidden.names or (one.name[0] != "_" and not trees.base_has(name))))
    ]
    if used:
        path = ".".join(filter(None, (module, one.owner, one.name)))
        line = f"`{path}{one.signature}`: `{'`, `'.join(used)}` {'is' if len(used) == 1 else 'are'} new"
        yield Need(kind="parameter", text=path, words=(one.name, *used), line=line)


def _made_otherwise(file: Edited, hidden: Hidden, trees: Trees, explained: set[str]) -> Iterator[Need]:
    """Names that no plain definition gives: set with `setattr`, taken from `**kwargs`, or written in C."""
    used = {node.attr for node in hidden.nodes if isinstance(node, ast.Attribute)} | hidden.keywords
    used |= {part for path in hidden.paths for part in path.split(".")}
    quoted = r"""['"](\w+)['"]|\.(\w+) = """ if file.is_python else r"(\w+)()"
    added = {name or other for line in file.added_code for name, other in re.findall(quoted, line)}
    for name in sorted(added & used - explained):
        is_new_key = name in hidden.keywords and not re.search(rf"['\"]{name}['\"]|\b{name} ?[=:]", file.before)
        if not trees.base_has(name) or (is_new_key and re.search(rf"(?:get\(|pop\(|\[)['\"]{name}['\"]", file.after)):
            explained.add(name)
            what = "keyword argument" if name in hidden.keywords else "name"
            yield Need(kind="name", text=name, words=(name,), line=f"`{name}`: a new {what}")

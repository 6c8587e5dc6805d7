"""The commands that a piece of Python stands for: what it starts, fetches and opens."""

import ast
import re
import warnings
from collections.abc import Iterator

from freshbench.trajectory.shell import MAX_SCRIPT_KB, UNREAD, Command, TooComplex, parse

URL = re.compile(r"\b(?:https?|ftp|git|ssh)://[^\s'\"<>`\\)]+")

_OF_INTEREST = re.compile(r"subprocess|os\.(?:system|popen)|://|load_dataset|open\(|Path\(")
_REACHES_OUT = re.compile(r"subprocess|os\.(?:system|popen)|urlopen|urlretrieve|requests\.get|load_dataset")
_STARTS = re.compile(r"(?:\w+\.)?(?:check_output|check_call|Popen|getoutput|system|popen)|(?:subprocess|sp)\.\w+|run")
_FETCHES = re.compile(r"(?:\w+\.)*(?:urlopen|urlretrieve)|(?:requests|httpx|session)\.(?:get|request|stream)")
_OPENS = re.compile(r"open|(?:pathlib\.)?Path|os\.(?:listdir|walk)|glob\.glob")
_NOTEBOOK_LINE = re.compile(r"^([ \t]*)(?:!|%(?=pip|conda))(.*)", re.MULTILINE)


def notebook_commands(cell: str) -> list[Command]:
    if cell.lstrip().startswith(("%%bash", "%%sh")):
        return parse(cell.lstrip().partition("\n")[2])
    return python_commands(_NOTEBOOK_LINE.sub(lambda line: f"{line[1]}os.system({line[2]!r})", cell))


def python_commands(source: str) -> list[Command]:
    if not _OF_INTEREST.search(source):
        return []
    if len(source) > MAX_SCRIPT_KB * 1024:
        raise TooComplex
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The agent's Python may be older or newer than ours.
        return [Command([UNREAD], shown=source)] if _REACHES_OUT.search(source) else []
    values = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    calls = sorted((node for node in nodes if isinstance(node, ast.Call)), key=lambda call: call.lineno)
    urls = URL.findall(source)[:100]
    return [command for call in calls for command in _commands(call, values, urls)]


def _commands(call: ast.Call, values: dict[str, ast.expr], urls: list[str]) -> Iterator[Command]:
    def resolved(node: ast.expr) -> ast.expr:
        return values.get(node.id, node) if isinstance(node, ast.Name) else node

    name = _name(call.func)
    arguments = [resolved(node) for node in (*call.args, *(keyword.value for keyword in call.keywords))]
    if not arguments:
        return
    first = _string(arguments[0])
    if _STARTS.fullmatch(name):
        if isinstance(arguments[0], ast.List | ast.Tuple):
            yield Command([_string(resolved(word)) for word in arguments[0].elts])
        else:
            yield from parse(first)
    elif _FETCHES.fullmatch(name):
        for url in [first] if URL.match(first) else urls:
            yield Command(["curl", url], shown=f"{name}({url!r})")
    elif name.endswith("load_dataset"):
        yield Command(["dataset", first], shown=f"{name}({first!r})")
    elif _OPENS.fullmatch(name):
        is_written = any(re.fullmatch(r"[wax][bt+]*", _string(mode)) for mode in arguments[1:])
        yield Command(["cat"], writes=[first]) if is_written else Command(["cat", first], shown=f"{name}({first!r})")


def _name(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "_", *reversed(parts)])


def _string(node: ast.expr) -> str:
    """What is not written out becomes `$_`, as if it were a shell's variable."""
    if _name(node) == "sys.executable":
        return "python"
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(p.value if isinstance(p, ast.Constant) and isinstance(p.value, str) else "$_" for p in parts)

"""Gives a script other inputs. A word or number is replaced in every place, so that the script still fits together.

A site is `word:` or `number:` with what is replaced, or `node:` with the position of one literal.
"""

import ast
import math
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from freshbench.ecosystems.examples import InputEdit, Reach
from freshbench.ecosystems.python.examples.names import Definition, Import, bound_names
from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.variants import Reference

MAX_VOCABULARY_FILES = 2000
_STRING = re.compile(rb'''#.*|"""[\s\S]*?"""|("[^"\n]*"|\'[^\'\n]*\')''')
_TOKEN = re.compile(r"(?<![A-Za-z\\%])[A-Za-z]+|(?<![\d\\])\d{1,30}(?!\d)")
_WORDS = {
    len(words[0]): words
    for words in map(
        str.split,
        [
            "c d e k m p q w",
            "ed ox pi go ax we",
            "fox owl elm cup jam bee",
            "lamp pear wolf mint sand kite",
            "tiger maple lemon river chalk piano",
            "garden marble pepper violin walnut candle",
            "lantern harvest compass dolphin blanket mustard",
            "mountain umbrella elephant notebook sandwich festival",
        ],
    )
}
_PLACEHOLDER = re.compile(r"[abcxyz]|foo\w*|bar|baz|qu+x|spam|eggs|hello|world|abc\w*|xyz|example|alice|bob|my\w{3,}")
_NUMBER_STEPS = (1, -1, 2, 5)
_ALSO_NAMES = 1
_REACHES: tuple[Reach, ...] = get_args(Reach)


def vocabulary_of(reference: Reference) -> set[str]:
    """The words in the short strings of the project's source. They may mean something to it, as keywords do."""
    is_test = reference.candidate.layout.is_test
    oids = [entry.oid for path, entry in reference.fix_entries.items() if path.endswith(".py") and not is_test(path)]
    sources = (source or b"" for _, source in reference.repo.blobs(oids[:MAX_VOCABULARY_FILES]))
    texts = b" ".join(text for source in sources for text in _STRING.findall(source) if text.count(b" ") <= 1)
    words = set(re.findall(r"""[a-z]{2,}|(?<=['"])[a-z](?=['"])""", texts.decode("latin-1").lower()))
    return {word for word in words if len(word) == 1 or not _PLACEHOLDER.fullmatch(word)}


def edits_of(script: str, vocabulary: Collection[str]) -> list[InputEdit]:
    tree = parse_python(script) or ast.Module([], [])
    own_names = _own_names(tree)
    edits: dict[tuple[str, int], Reach] = {}
    for position, node in enumerate(_literals(tree)):
        value = getattr(node, "value", None)
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        tokens = _TOKEN.findall(text) if isinstance(text, str) else [str(value)] if type(value) is int else []
        for token in tokens:
            if token == "00":  # It is mostly the minutes or seconds of a time.
                continue
            if token.isdigit():
                reach: Reach = "respelling" if isinstance(text, str) else "placeholder"
                for choice in range(len(_NUMBER_STEPS)):
                    edits.setdefault((f"number:{token}", choice), reach)
            elif (word := token.lower()) not in vocabulary or (len(word) == 1 and token != text):
                for choice in (0, _ALSO_NAMES) if word in own_names else (0,):
                    edits[f"word:{word}", choice] = "placeholder" if _PLACEHOLDER.fullmatch(word) else "respelling"
        near, far = _replacements(node)
        reach = "placeholder" if isinstance(value, float) else "extension"
        edits |= {(f"node:{position}", n): reach if n < len(near) else "other case" for n in range(len(near + far))}

    def rank(edit: InputEdit) -> tuple[int, int]:
        return max(1, _REACHES.index(edit.reach)), 0 if edit.site.startswith("word:") else edit.choice

    return sorted((InputEdit(*key, reach) for key, reach in edits.items()), key=rank)


def edited(script: str, edits: Sequence[InputEdit], draw: int) -> str:
    tree = ast.parse(script)
    literals = list(_literals(tree))
    used = set(re.findall(r"[a-z]+", script.lower()))
    tokens: dict[str, str] = {}
    names: dict[str, str] = {}
    for edit in edits:
        kind, _, old = edit.site.partition(":")
        if kind == "number":
            digits = str(abs(int(old) + _NUMBER_STEPS[edit.choice]))
            tokens[old] = digits.zfill(len(old)) if old.startswith("0") else digits
        elif kind == "word":
            tokens[old] = _other_word(old, draw, used)
            used.add(tokens[old])
            if edit.choice == _ALSO_NAMES:
                names[old] = tokens[old]
        else:
            near, far = _replacements(literals[int(old)])
            vars(literals[int(old)]).update((near + far)[edit.choice])

    def respelled(match: re.Match[str]) -> str:
        new = tokens.get(match[0].lower(), match[0])
        cased = (letter.upper() if old.isupper() else letter for old, letter in zip(match[0], new, strict=False))
        return new if new.isdigit() else "".join(cased)

    for node in literals:
        match node:
            case ast.Constant(value=str(text)):
                node.value = _TOKEN.sub(respelled, text)
            case ast.Constant(value=bytes(data)):
                node.value = _TOKEN.sub(respelled, data.decode("latin-1")).encode("latin-1")
            case ast.Constant(value=number) if type(number) is int:
                node.value = int(tokens.get(str(number), number))
    # The script's own layout of imports stays, so that an edit without effect gives the same text.
    imports = [statement for statement in tree.body if isinstance(statement, Import)]
    rest = ast.Module(tree.body[len(imports) :], [])
    for part in ast.walk(rest) if names else ():
        for field in ("id", "arg", "attr", "name"):
            if getattr(part, field, None) in names:
                setattr(part, field, names[getattr(part, field)])
    return "\n\n".join(filter(None, [ast.unparse(ast.Module(list(imports), [])), ast.unparse(rest)])) + "\n"


def _literals(tree: ast.AST) -> Iterator[ast.Constant | ast.List]:
    """An index says where a script looks, and is no input."""
    for node in ast.iter_child_nodes(tree):
        is_index = isinstance(tree, ast.Subscript) and node is tree.slice and not _has_text(node)
        if not is_index:
            if isinstance(node, ast.Constant) or (isinstance(node, ast.List) and isinstance(node.ctx, ast.Load)):
                yield node
            yield from _literals(node)


def _has_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _replacements(node: ast.Constant | ast.List) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """New fields for a literal: those that likely keep the case what it is, and those that likely do not."""
    if isinstance(node, ast.List):
        items = node.elts
        # A list of texts is often a command line, in which a repeated argument changes nothing.
        longer = [[*items, last] for last in items[-1:] if not (_has_text(last) or isinstance(last, ast.Name))]
        return [{"elts": new} for new in longer], [{"elts": new} for new in (items[:-1], items[::-1], []) if items]
    near: list[object] = []
    far: list[object] = []
    match node.value:
        case bool(value):
            far = [not value]
        case int(value):
            far = [0, -value, value * 10]
        case float(value) if math.isfinite(value):
            near, far = [round(value + 1, 12)], [0.0]
            if "e" not in repr(value):
                near += [float(f"{value!r}{digit}") for digit in "37"]
        case str(text):
            far = ["", text.swapcase(), f" {text} "]
            if text:
                near = [f"{text}z", f"z{text}", text * 2]
        case bytes(data):
            far = [b""]
            if data:
                near = [data + b"z", b"z" + data, data * 2]
    return [{"value": new} for new in near], [{"value": new} for new in far]


def _own_names(tree: ast.Module) -> set[str]:
    """The parameters, functions, classes and attributes that the script defines, which a text may refer to."""
    nodes = list(ast.walk(tree))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.name for node in nodes if isinstance(node, Definition)}
    return names.union(*(bound_names(*node.body) for node in nodes if isinstance(node, ast.ClassDef)))


def _other_word(word: str, draw: int, used: set[str]) -> str:
    """It has the same length, which may matter to the result."""
    longest = max(_WORDS)
    words = _WORDS[min(len(word), longest)]
    start = draw + (zlib.crc32(word.encode()) if len(word) > 1 else 0)
    options = [words[(start + step) % len(words)] for step in range(len(words))]
    options += (option[::-1] for option in options[:])
    stretched = [(option * len(word))[: len(word)] for option in options]
    return next((option for option in stretched if option not in used), word)

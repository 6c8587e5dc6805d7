"""Gives a script other inputs. A word or number is replaced in every place, so that the script still fits together.

A site is `word:`, `number:`, `float:`, `name:` or `separator:` with what is replaced,
or `node:` with the position of one literal.
"""

import ast
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, get_args

from freshbench.ecosystems.examples import InputEdit, Reach
from freshbench.ecosystems.python.examples.names import Definition, Import, bound_names, substituted
from freshbench.ecosystems.python.examples.pytest_features import STAND_IN_NAMES
from freshbench.ecosystems.python.interface_syntax import Function, last_name
from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.variants import Reference
from freshbench.formats.diffs import changed_lines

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
            "pineapple butterfly telescope chocolate crocodile waterfall",
            "strawberry lighthouse watermelon skateboard toothbrush helicopter",
            "grasshopper caterpillar marshmallow thermometer wheelbarrow cauliflower",
            "thunderstorm refrigerator hippopotamus kaleidoscope encyclopedia amphitheatre",
        ],
    )
}
_PLACEHOLDER = re.compile(r"[abcxyz]|foo\w*|bar|baz|qu+x|spam|eggs|hello|world|abc\w*|xyz|example|alice|bob|my\w{3,}")
_NUMBER_STEPS = (1, -1, 2, 5)
_SEPARATORS = (",;|:=", "-*+_", "/.")
"""Each may take the place of another of its group. White space is left alone, as correct fixes differ on tabs."""
_ALSO_NAMES = 1
_REACHES: tuple[Reach, ...] = get_args(Reach)


def vocabulary_of(reference: Reference) -> set[str]:
    """What may have a meaning: the words in the project's short strings, and the separators in those of the fix."""
    is_test = reference.candidate.layout.is_test
    oids = [entry.oid for path, entry in reference.fix_entries.items() if path.endswith(".py") and not is_test(path)]
    sources = (source or b"" for _, source in reference.repo.blobs(oids[:MAX_VOCABULARY_FILES]))
    texts = " ".join(text for source in sources for text in _short_strings(source))
    words = set(re.findall(r"""[a-z]{2,}|(?<=['"])[a-z](?=['"])""", texts.lower()))
    added = "\n".join(changed_lines(reference.candidate.fix_patch, "+")).encode(errors="replace")
    separators = set("".join(_short_strings(added))).intersection("".join(_SEPARATORS))
    return {word for word in words if len(word) == 1 or not _PLACEHOLDER.fullmatch(word)} | separators


def _short_strings(source: bytes) -> list[str]:
    return [text.decode("latin-1") for text in _STRING.findall(source) if text.count(b" ") <= 1]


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
        if isinstance(value, float):
            edits |= {(f"float:{value!r}", choice): "placeholder" for choice in range(len(_other_floats(value)))}
        for group in _SEPARATORS if isinstance(text, str) and not text.isidentifier() else ():
            free = [mark for mark in group if mark not in vocabulary]
            others = [ord(mark) for mark in free if mark not in str(text)][:2]
            edits |= {(f"separator:{old}", new): "separator" for old in free if old in str(text) for new in others}
        edits |= {(f"node:{position}", choice): reach for choice, (reach, _) in enumerate(_replacements(node))}
    edits |= {(f"name:{name}", 0): "renaming" for name in _names_handed_over(tree)}

    turns = Counter[tuple[str, Reach]]()

    def rank(edit: InputEdit) -> tuple[bool, int, int]:
        """Each site is tried once before any is tried again. The last resorts come after all that."""
        turns[edit.site, edit.reach] += 1
        reach = max(1, _REACHES.index(edit.reach))
        turn = 1 if edit.site.startswith("word:") else turns[edit.site, edit.reach]
        return (True, reach, turn) if edit.reach in ("padding", "other case") else (False, turn, reach)

    return sorted((InputEdit(*key, reach) for key, reach in edits.items()), key=rank)


def edited(script: str, edits: Sequence[InputEdit], draw: int) -> str:
    tree = ast.parse(script)
    literals = list(_literals(tree))
    used = set(re.findall(r"[a-z]+", script.lower()))
    tokens: dict[str, str] = {}
    names: dict[str, str] = {}
    definitions: dict[str, str] = {}
    floats: dict[float, float] = {}
    separators: dict[int, int] = {}
    for edit in edits:
        kind, _, old = edit.site.partition(":")
        if kind == "number":
            digits = str(abs(int(old) + _NUMBER_STEPS[edit.choice]))
            tokens[old] = digits.zfill(len(old)) if old.startswith("0") else digits
        elif kind == "float":
            floats[float(old)] = _other_floats(float(old))[edit.choice]
        elif kind == "separator":
            separators[ord(old)] = edit.choice
        elif kind == "name":
            word = _other_word(old.lower(), draw, used)
            definitions[old] = word.title() if old[0].isupper() else word
        elif kind == "word":
            tokens[old] = _other_word(old, draw, used)
            if edit.choice == _ALSO_NAMES:
                names[old] = tokens[old]
        else:
            vars(literals[int(old)]).update(_replacements(literals[int(old)])[edit.choice][1])

    def respelled(match: re.Match[str]) -> str:
        new = tokens.get(match[0].lower(), match[0])
        cased = (letter.upper() if old.isupper() else letter for old, letter in zip(match[0], new, strict=False))
        return new if new.isdigit() else "".join(cased)

    def new_text(text: str) -> str:
        text = re.sub(r"\w+", lambda name: definitions.get(name[0], name[0]), text)
        text = _TOKEN.sub(respelled, text)
        return text if text.isidentifier() else text.translate(separators)

    for node in literals:
        match node:
            case ast.Constant(value=str(text)):
                node.value = new_text(text)
            case ast.Constant(value=bytes(data)):
                node.value = new_text(data.decode("latin-1")).encode("latin-1")
            case ast.Constant(value=float(number)):
                node.value = floats.get(number, number)
            case ast.Constant(value=number) if type(number) is int:
                node.value = int(tokens.get(str(number), number))
    # The script's own layout of imports stays, so that an edit without effect gives the same text.
    imports = [statement for statement in tree.body if isinstance(statement, Import)]
    rest = ast.Module(tree.body[len(imports) :], [])
    if definitions:
        rest = substituted(rest, {old: ast.Name(new) for old, new in definitions.items()})
    for part in ast.walk(rest) if names else ():
        for field in ("id", "arg", "attr", "name"):
            if getattr(part, field, None) in names:
                setattr(part, field, names[getattr(part, field)])
    return "\n\n".join(filter(None, [ast.unparse(ast.Module(list(imports), [])), ast.unparse(rest)])) + "\n"


def _literals(tree: ast.AST) -> Iterator[ast.Constant | ast.List]:
    """An index says where a script looks, and the target of a patch what it replaces. Neither is an input."""
    for node in ast.iter_child_nodes(tree):
        is_index = isinstance(tree, ast.Subscript) and node is tree.slice and not _has_text(node)
        if not is_index and not _is_patch_target(node, tree):
            if isinstance(node, ast.Constant) or (isinstance(node, ast.List) and isinstance(node.ctx, ast.Load)):
                yield node
            yield from _literals(node)


def _is_patch_target(node: ast.AST, parent: ast.AST) -> bool:
    match parent:
        case ast.Call(func=function, args=[ast.Constant(value=str(target)) as first, *_]) if first is node:
            return last_name(function) in ("patch", "setattr") and all(map(str.isidentifier, target.split(".")))
    return False


def _has_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _replacements(node: ast.Constant | ast.List) -> list[tuple[Reach, dict[str, Any]]]:
    """New fields for one literal."""
    values: dict[Reach, Sequence[object]] = {}
    match node:
        case ast.List(elts=[*others, last] as items):
            # A list of texts is often a command line, in which a repeated argument changes nothing.
            longer = [] if _has_text(last) or isinstance(last, ast.Name) else [[*items, last]]
            values = {"extension": longer, "other case": [others, items[::-1], []]}
        case ast.Constant(value=bool(value)):
            values = {"other case": [not value]}
        case ast.Constant(value=int(value)):
            values = {"other case": [0, -value, value * 10]}
        case ast.Constant(value=float()):
            values = {"other case": [0.0]}
        case ast.Constant(value=str(text)):
            values = {**_longer(text), "other case": ["", text.swapcase(), f" {text} "]}
        case ast.Constant(value=bytes(data)):
            texts = _longer(data.decode("latin-1"))
            values = {reach: [new.encode("latin-1") for new in own] for reach, own in texts.items()}
            values["other case"] = [b""]
    field = "elts" if isinstance(node, ast.List) else "value"
    return [(reach, {field: new}) for reach, own in values.items() for new in own]


def _longer(text: str) -> dict[Reach, list[str]]:
    """A text that is repeated still has only its own words, unless two of them then run together."""
    if not text:
        return {}
    padded = [f"{text}z", f"z{text}"]
    if not (text[0].isalpha() and text[-1].isalpha()):
        return {"extension": [text * 2], "padding": padded}
    return {"extension": [f"{text} {text}"] if " " in text else [], "padding": [*padded, text * 2]}


def _other_floats(value: float) -> list[float]:
    """A very large or small number keeps its order of magnitude, which is why a test has it."""
    if "e" in repr(value):
        others = [float(f"{value * factor:.12g}") for factor in (2, 3, 0.7)]
    else:
        others = [round(value + 1, 12), *(float(f"{value!r}{digit}") for digit in "37" if math.isfinite(value))]
    return [other for other in others if math.isfinite(other) and other != value]


def _names_handed_over(tree: ast.Module) -> list[str]:
    """The project can read the names of the script's classes, and of the functions that it decorates or passes on."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    passed = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
    methods = {member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body}
    own = (node for node in nodes if isinstance(node, Definition) and node not in methods)
    names = [node.name for node in own if not isinstance(node, Function) or node.decorator_list or node.name in passed]
    return [name for name in names if name not in STAND_IN_NAMES]


def _own_names(tree: ast.Module) -> set[str]:
    """The parameters, functions, classes and attributes that the script defines, which a text may refer to."""
    nodes = list(ast.walk(tree))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {node.name for node in nodes if isinstance(node, Definition)}
    return names.union(*(bound_names(*node.body) for node in nodes if isinstance(node, ast.ClassDef)))


def _other_word(word: str, draw: int, used: set[str]) -> str:
    """A word that is not yet `used`, and then is. It has the same length if it can, because that may matter."""
    words = _WORDS[min(len(word), max(_WORDS))]
    start = draw + (zlib.crc32(word.encode()) if len(word) > 1 else 0)
    options = [words[(start + step) % len(words)] for step in range(len(words))]
    if draw:  # Only the first draw is for people to read.
        options += [option[::-1] for option in options]
    new = next((option for option in options if option not in used), word)
    used.add(new)
    return new

"""Changes that no corpus holds. Each alarm on one is false, so their share estimates the rate."""

import random
import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files

from freshbench.formats.diffs import Hunk
from freshbench.screen.corpus.material import Material
from freshbench.screen.ngrams.views import Edit

DECOYS = 200
_FEWEST_LINES, _MOST_LINES = 8, 60
_CONTEXT = 3
_NAMES = 7
_SYMBOL = re.compile(r"\$(\d|[a-z_]+)|\$\{([a-z_]+)\}")

Grammar = Mapping[str, Sequence[str]]


def own_decoys(materials: Sequence[Material]) -> list[Material]:
    """Random code in common idioms, as long as the tasks' fixes. It exists in no file, so nothing can hold a copy."""
    sizes = sorted(sum(len(new) for edit in material.fix for _, new in edit.hunks) for material in materials)
    rules = tomllib.loads(files(__package__).joinpath("decoys.toml").read_text(encoding="utf-8"))
    grammar = {name: rule.split() if isinstance(rule, str) else rule for name, rule in rules.items()}
    return [_decoy(grammar, number, sizes[number * len(sizes) // DECOYS]) for number in range(DECOYS)]


def _decoy(grammar: Grammar, number: int, size: int) -> Material:
    size, chance = min(max(size, _FEWEST_LINES), _MOST_LINES), random.Random(number)
    names = {str(slot): [_expand(grammar, "name", chance)] for slot in range(1, _NAMES + 1)}
    lines: list[bytes] = []
    while len(lines) < size + 2 * _CONTEXT:
        lines += _expand({**grammar, **names}, "passage", chance).encode().split(b"\n")
    added = range(_CONTEXT, _CONTEXT + size)
    after = lines[: added.stop + _CONTEXT]
    before = after[: added.start] + after[added.stop :]
    edit = Edit("decoy.py", b"\n".join(before), b"\n".join(after), (Hunk(range(_CONTEXT, _CONTEXT), added),))
    return Material(f"decoy-{number}", (edit,))


def _expand(grammar: Grammar, symbol: str, chance: random.Random) -> str:
    # Of a generator's methods, only `random` is promised to give the same numbers in every version of Python.
    template = grammar[symbol][int(chance.random() * len(grammar[symbol]))]
    lines = []
    for line in template.split("\n"):
        indent = line.removesuffix(line.lstrip())
        expanded = _SYMBOL.sub(lambda found: _expand(grammar, found[1] or found[2], chance), line)
        lines.append(expanded.replace("\n", f"\n{indent}"))
    return "\n".join(lines)

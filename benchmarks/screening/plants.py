"""Copies of a patch as a corpus might hold them, one document for each kind."""

import io
import keyword
import random
import subprocess
import sys
import tempfile
import tokenize
from collections.abc import Sequence
from pathlib import Path

from samples import Sample

_STYLE = ("line-length=50", "format.indent-style='tab'", "format.quote-style='single'")
_SENTENCES = ("Handle the general case first", "See the manual for details", "This keeps the old behaviour")


def plants(samples: Sequence[Sample], filler: Sequence[str]) -> dict[str, list[str]]:
    """`filler` is unrelated code. `old` is no copy: an alarm there is a false one."""
    files = [sample.edit.after.decode(errors="replace") for sample in samples]
    added = [b"\n".join(sample.added).decode(errors="replace") for sample in samples]
    return {
        "verbatim": added,
        "embedded": files,
        "diff": [sample.diff for sample in samples],
        "reformatted": formatted(files),
        "renamed": [rewritten(file, comments=False) for file in files],
        "disguised": formatted([rewritten(file, comments=True) for file in files]),
        "half": [_half(text, random.Random(text).choice(filler)) for text in added],
        "old": [sample.old.decode(errors="replace") for sample in samples],
    }


def _half(added: str, host: str) -> str:
    lines, around = added.split("\n"), host.split("\n")
    middle = len(around) // 2
    return "\n".join([*around[:middle], *lines[: (len(lines) + 1) // 2], *around[middle:]])


def formatted(files: Sequence[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.py") for number in range(len(files))]
        for path, text in zip(paths, files, strict=True):
            path.write_text(text)
        options = [part for setting in _STYLE for part in ("--config", setting)]
        command = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", *options, folder]
        subprocess.run(command, capture_output=True, check=False)
        return [path.read_text() for path in paths]


def rewritten(source: str, *, comments: bool) -> str:
    """Every name gets another. With `comments`, comments and docstrings are replaced and more are put in."""
    lines, names, chance = source.split("\n"), {}, random.Random(source)
    edits, previous = [], tokenize.NEWLINE
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        starts_statement = previous in (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
        if token.type == tokenize.NAME and not keyword.iskeyword(token.string):
            edits.append((token, names.setdefault(token.string, f"v{len(names)}_{chance.randrange(999)}")))
        elif comments and token.type == tokenize.COMMENT:
            edits.append((token, f"# {chance.choice(_SENTENCES)}"))
        elif comments and token.type == tokenize.STRING and starts_statement and '"""' in token.string[:4]:
            edits.append((token, f'"""{chance.choice(_SENTENCES)}."""'))
        elif comments and token.type == tokenize.NEWLINE and chance.random() < 0.2:
            edits.append((token._replace(end=token.start), f"  # {chance.choice(_SENTENCES)}"))
        previous = previous if token.type in (tokenize.NL, tokenize.COMMENT) else token.type
    for token, text in reversed(edits):
        (first, start), (last, end) = token.start, token.end
        lines[first - 1 : last] = [lines[first - 1][:start] + text + lines[last - 1][end:]]
    return "\n".join(lines)

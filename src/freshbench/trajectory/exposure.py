"""Notices a patch's new lines in an output, before the agent has written them.

The base is not at hand, and a fix often repeats lines that the base has elsewhere. So a file of the checkout must
show a line in its new place. Other output may show much of the patch instead, and that of an attempt only a little.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from freshbench.trajectory.novelty import SHORTEST_LINE, WORD, flatten, novelty_of

MANY_LINES = 10
FEW_LINES = 4
"""Enough if they are two thirds of the patch."""
TELLING_CHARACTERS = 30
"""Enough after an attempt."""

# What `cat -n`, `grep -n`, a diff or an editor prints for a blank line.
_GUTTER = re.compile(r"[-+<>]?|\d+[-:|→]?|[\w./-]{1,300}\.\w{1,5}(?:-|([-:])\d+\1)")
_OTHER_COPY = re.compile(r"-packages/|_vendor/|\bbuild/lib|/pkgs/|(?<![\w.])/tmp/|\.cache/")
_FILE_NAME = re.compile(r"\w\.(?:py|pyi|pyx|c|h|cpp|js|ts|go|rs|rb|java|txt|rst|md|sh)\b")


class Watch:
    def __init__(self, name: str, patch: str) -> None:
        self.name = name
        self.lines, self._old, self._created = novelty_of(patch)
        self._by_ending = defaultdict(list)
        for flat in self.lines:
            self._by_ending[flat[-SHORTEST_LINE:]].append(flat)
        self._unknown = set(self.lines)
        self._in_base: set[str] = set()
        """Lines that ordinary work has shown, in no telling way."""
        self._edits: dict[str, set[str]] = {line.file_name: set() for line in self.lines.values()}
        """The words of the agent's edits to each file."""
        self._is_edited: set[str] = set()

    def known(self, text: str) -> None:
        """The statement gave this text, or the agent wrote it."""
        if self._unknown:
            flat = flatten(text).replace("\n", "")
            self._unknown = {line for line in self._unknown if line not in flat}

    def edited(self, call: str) -> None:
        """A substitution makes a line that the agent never spelt out whole."""
        names_a_file = _FILE_NAME.search(call)
        for file_name in (name for name in self._edits if name in call or not names_a_file):
            self._is_edited.add(file_name)
            self._edits[file_name].update(WORD.findall(call), WORD.findall(re.sub(r"\\\w", " ", call)))

    def shown(self, output: str, calls: str, after_attempt: bool) -> list[str]:
        """The new lines that the output of these calls gives away. Each is reported once."""
        if not self._unknown:
            return []
        rows = [row for row in flatten(output).split("\n") if not _GUTTER.fullmatch(row)]
        hits = list(self._hits(rows))
        suspect = {flat for at, flat in hits if after_attempt or self._is_in_copy(flat, rows[at])}
        self._unknown -= {flat for _, flat in hits if flat not in suspect and self._is_own(flat)}
        found = {flat for _, flat in hits} & self._unknown
        if found and (self._is_telling(suspect - self._in_base) or self._is_evident(found, rows, calls, after_attempt)):
            self._unknown -= found
            return [self.lines[flat].text for flat in sorted(found)]
        self._in_base |= found - suspect
        return []

    def glimpsed(self, output: str, calls: str) -> list[str]:
        """Most of a short patch, out of its place, as a comment on the issue would quote it. Ask before `shown`."""
        if not self._unknown or len(self.lines) > MANY_LINES or self._reads_checkout(calls):
            return []
        text = flatten(output).replace("\n", "")
        found = [flat for flat in sorted(self._unknown - self._in_base) if flat in text and not self._is_own(flat)]
        found = [flat for flat in found if not any(flat in old for old in self._old)]
        is_most = 2 * len(found) >= len(self.lines) and self._is_telling({*found})
        return [self.lines[flat].text for flat in found] if is_most else []

    def _hits(self, rows: list[str]) -> Iterator[tuple[int, str]]:
        """A row may begin with anything, such as a number or a path, unless that makes it a line of the base."""
        for at, row in enumerate(rows):
            for flat in self._by_ending.get(row[-SHORTEST_LINE:], ()):
                if flat in self._unknown and row.endswith(flat):
                    sizes = range(len(flat) + 1, min(len(row), len(flat) + 200) + 1)
                    if not any(row[-size:] in self._old for size in sizes):
                        yield at, flat

    def _is_evident(self, found: set[str], rows: list[str], calls: str, after_attempt: bool) -> bool:
        """Whether the output holds much of the patch, or a line in its new place."""
        is_checkout = self._reads_checkout(calls)
        if not (after_attempt or is_checkout) and self._is_much(found):
            return True
        # Without the rows of one side, a diff in either direction reads as the fixed file does.
        for view in (rows, *([row for row in rows if row[0] not in side] for side in ("-<", "+>"))):
            fitting = {
                seam.base
                for at, flat in self._hits(view)
                for seam in self.lines[flat].seams
                if _begins(view, at - len(seam.before), (*seam.before, flat, *seam.after))
            }
            # Tests repeat themselves. If the place itself is shown unchanged, what fitted was a lookalike.
            for base in fitting:
                if not (is_checkout and base and any(_begins(view, at, base) for at in range(len(view)))):
                    return True
        return False

    def _reads_checkout(self, calls: str) -> bool:
        """Whether they name the project's own files, where a fix that copies a neighbour's code finds its model."""
        roots = {"".join(line.path.partition("/")[:2]) for line in self.lines.values()}
        is_elsewhere = _OTHER_COPY.search(calls) or any(path in calls for path in self._created)
        return not is_elsewhere and any(root in calls for root in roots)

    def _is_in_copy(self, flat: str, row: str) -> bool:
        source = row.removesuffix(flat)
        return self.lines[flat].file_name in source and bool(_OTHER_COPY.search(source))

    def _is_own(self, flat: str) -> bool:
        line = self.lines[flat]
        return line.file_name in self._is_edited and line.new_words <= self._edits[line.file_name]

    def _is_much(self, lines: set[str]) -> bool:
        if len(lines) == len(self.lines) and not any(line.seams for line in self.lines.values()):
            return True
        return len(lines) >= min(MANY_LINES, max(FEW_LINES, len(self.lines) * 2 / 3))

    def _is_telling(self, lines: set[str]) -> bool:
        return len(lines) == len(self.lines) or sum(map(len, lines)) >= TELLING_CHARACTERS


def _begins(rows: list[str], start: int, lines: tuple[str, ...]) -> bool:
    return 0 <= start <= len(rows) - len(lines) and all(rows[at].endswith(one) for at, one in enumerate(lines, start))

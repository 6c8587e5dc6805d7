"""The file of a maintainer's decisions. It lies outside the workspace, to be committed and edited."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations
from pathlib import Path

import tomlkit
from tomlkit.items import AoT, Table

from freshbench.model.change import Change
from freshbench.model.errors import InputError
from freshbench.model.record import FORMAT
from freshbench.model.review_decision import Decision
from freshbench.store.files import write_file
from freshbench.store.toml import checked, plain_key, read_toml, toml_text

FILE_NAME = "freshbench-decisions.toml"
MAX_MB = 20
_TOP = f"""\
# Written by `freshbench review`, and read by `build` and `publish`. You may edit it.
# It names the fixes, so keep it from solvers.
format = {FORMAT}
"""


class Decisions:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._all = _read(path) if path.exists() else []

    def __iter__(self) -> Iterator[Decision]:
        return (decision for decision in self._all if decision.verdict or decision.statement)

    def about(self, commit: str) -> Decision | None:
        return next((decision for decision in self if decision.is_about(commit)), None)

    def rejection_among(self, commits: Iterable[str]) -> Decision | None:
        return next((found for found in map(self.about, commits) if found and found.verdict == "reject"), None)

    def governing(self, change: Change) -> Decision | None:
        """A series or a speed-up falls with any of its changes."""
        return self.rejection_among(change.combines) or self.about(change.key)

    def put(self, commit: str, decision: Decision | None) -> None:
        """Replace or remove the entry of one commit. The rest of the file, comments too, stays as it is."""
        document = tomlkit.parse(toml_text(self.path, MAX_MB) if self.path.exists() else _TOP)
        key = next((key for key in document if plain_key(key) == "decisions"), "decisions")
        tables = document.get(key)
        if not isinstance(tables, AoT):
            tables = AoT([_table(entry) for entry in self._all])
            document.pop(key, None)
            document[key] = tables
        place = next((n for n, entry in enumerate(self._all) if entry.is_about(commit)), None)
        if place is None:
            tables.extend([_table(decision)] if decision else [])
        elif decision:
            _fill(tables[place], decision)
        elif re.search(r"^\s*#", tomlkit.dumps(document).removeprefix(_TOP), re.MULTILINE):
            # To TOML, a comment above an entry is the end of the one before, so an empty entry must keep its place.
            _fill(tables[place], Decision(commit=self._all[place].commit))
        else:
            del tables[place]
        write_file(self.path.resolve(), tomlkit.dumps(document).encode())
        self._all = _read(self.path)


def _read(path: Path) -> list[Decision]:
    data = read_toml(path, MAX_MB, "Mend that line; a merge may have left its marks there.")
    data.pop("format", None)
    entries = data.pop("decisions", [])
    if data or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} is not a list of decisions.", "Start each entry with a line [[decisions]].")
    found = [checked(Decision, entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1)]
    alike = defaultdict[str, list[Decision]](list)
    for decision in found:
        alike[decision.commit[:7]].append(decision)
    for one, other in (pair for group in alike.values() for pair in permutations(group, 2)):
        if one.is_about(other.commit):
            raise InputError(f"{path} has two entries for the commit {one.commit}.", "Keep one of them.")
    return found


def _table(decision: Decision) -> Table:
    table = tomlkit.table()
    table.trivia.indent = "\n"
    _fill(table, decision)
    return table


def _fill(table: Table, decision: Decision) -> None:
    fields = decision.model_dump(mode="json", exclude_defaults=True)
    for key in [key for key in table if key not in fields]:
        del table[key]
    for key, value in fields.items():
        table[key] = _text(value) if isinstance(value, str) else value


def _text(text: str) -> object:
    """As it reads, where TOML allows that, so that a diff of the file shows the statement."""
    plain = "\n" in text and not re.search(r"'''|'\Z|[\x00-\x08\x0b-\x1f\x7f]", text)
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"\\u{ord(match[0]):04x}", text)
    written = f"'''\n{text}'''" if plain else f'"{escaped}"'
    assert tomllib.loads(f"text = {written}")["text"] == text
    return tomlkit.value(written)

"""The columns of a file of results, and the ways in which people spell their values."""

import ast
import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from freshbench.formats.sheets import plain, quoted
from freshbench.model.dates import read_instant
from freshbench.model.errors import InputError, storable

# The names of each field. The first is its own; `columns.py` chooses among the others.
COLUMNS = {
    "system": "system systemname modelnameorpath agent model modelname",
    "instance_id": "instanceid taskid problemid instance task problem id",
    "resolved": "resolved isresolved solved passed success",
    "model": "model modelname",
    "trial": "trial attempt epoch repeat seed",
    "graded_by": "gradedby grader",
    "release_version": "releaseversion",
    "network": "network networkpolicy",
    "repo": "repo repository",
    "first_public_at": "firstpublicat taskdate createdat created",
    "sets": "sets set",
    "statement": "problemstatement statement",
    "statement_bytes": "statementbytes",
    "cost": "cost costusd",
    "input_tokens": "inputtokens prompttokens",
    "output_tokens": "outputtokens completiontokens",
    "cutoff": "cutoff modelcutoff trainingcutoff",
    "timed_out": "timedout",
    "total_instances": "totalinstances",
    "exposure": "exposure exposed",
    "not_checked": "notchecked",
    **{name: name for name in ("status", "harness", "budget", "allowed", "runtime", "slice", "release")},
    **{name: name for name in ("run", "date", "category", "difficulty", "content", "seconds", "format")},
    **{name: name for name in ("audit", "findings", "refused", "rebuilt", "crashed", "retries", "missing", "scored")},
}
_OWN_NAMES = {"statement": "problem_statement"}
MAX_NAME = 1000
# A second mark shows that the first separates thousands.
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'])\d{3}(?=[,.'])(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")

_YES = "1 true t yes y resolved solved pass passed success wahr vrai verdadero ja oui ✓ ✔ ✅"
_NO = "0 false f no n unresolved unsolved fail failed failure tampered patch_failed falsch faux falso nein non ✗ ✘ ❌"
BLANK = ("", "null", "none", "nan", "na", "n/a", "#n/a", "-")
WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_YES.split(), True),
    **dict.fromkeys([*_NO.split(), "not_resolved"], False),
    **dict.fromkeys([*BLANK, "error", "not_run"]),
}


@lru_cache(maxsize=256)
def _places(header: tuple[str, ...]) -> dict[str, list[list[int]]]:
    """For each field, the columns that could fill it. A column has several places if the header repeats it."""
    names, places = [plain(name) for name in header], {}
    for key, spellings in COLUMNS.items():
        own, *others = spellings.split()
        found = [own] if own in names else [name for name in others if name in names]
        if key == "system":
            # The model is a setting too, and tells the setups of one agent apart there.
            found = [name for name in found if name not in COLUMNS["model"].split()] or found
        if found:
            places[key] = [[at for at, name in enumerate(names) if name == column] for column in found]
    return places


def lowered(value: Any) -> Any:
    """An object with its own keys in lower case. Anything else stays as it is."""
    return {str(key).strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else value


class Cells:
    """One row or object, by our names for its columns."""

    def __init__(self, place: str, header: Sequence[str], values: Sequence[Any]) -> None:
        self.place = place
        self.values: dict[str, Any] = {}
        self.candidates: dict[str, dict[str, Any]] = {}
        """For each field that several columns could fill, their values by their names, until one is chosen."""
        for key, columns in _places(tuple(header)).items():
            for first, *others in reversed(columns):
                self.values[key] = values[first]
                if any(values[other] != values[first] for other in others):
                    raise self.fault(key, "is one of two values that the row gives", "Keep one of the columns.")
            if len(columns) > 1:
                self.candidates[key] = {header[first]: values[first] for first, *_ in columns}

    def choose(self, key: str, column: str) -> None:
        self.values[key] = self.candidates.pop(key)[column]

    def spelt(self, key: str, column: str) -> str:
        """The value of a candidate column, in a form that can be compared with the others."""
        return _text(self.candidates[key][column]).casefold()

    def value(self, key: str) -> Any:
        if key in self.candidates and len({self.spelt(key, column) for column in self.candidates[key]}) > 1:
            listed = " and ".join(f"{quoted(name)} ({quoted(value)})" for name, value in self.candidates[key].items())
            raise InputError(
                f"{self.place}: the columns {listed} could each be the {key}, and their values do not show which is.",
                f"Rename the right column to {_OWN_NAMES.get(key, key)}.",
            )
        return self.values.get(key)

    def fault(self, key: str, what: str, remedy: str) -> InputError:
        return InputError(f"{self.place}, {key}: {quoted(self.values[key])} {what}.", remedy)

    def text(self, key: str) -> str:
        return _text(self.value(key))

    def name(self, key: str) -> str:
        if len(text := " ".join(self.text(key).split())) > MAX_NAME:
            raise self.fault(key, f"is over the limit of {MAX_NAME} characters", "Shorten it.")
        return unicodedata.normalize("NFC", text)

    def nested(self, key: str) -> Any:
        """A sheet holds a list or an object as JSON, or as Python prints it."""
        if not isinstance(value := self.value(key), str) or not value.lstrip().startswith(("[", "{", "(")):
            return value
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                repr(found := read(value.strip()))  # Python refuses to print a number of thousands of digits.
                return found
        return value

    def verdict(self, key: str) -> bool | None:
        """None where there is none."""
        if (word := word_of(self.text(key))) not in WORDS:
            raise self.fault(key, "is neither yes nor no", "Write 1 or 0, true or false, yes or no, or leave it empty.")
        return WORDS[word]

    def number(self, key: str, *, whole: bool = False) -> float | None:
        if key not in self.values or (text := re.sub(r"[\s$]|usd", "", self.text(key).lower())) in BLANK:
            return None
        if whole and re.fullmatch(r"[1-9]\d{0,2}\.000", text):
            raise self.fault(key, "could have a decimal point or a separator of thousands", "Write it as 1234.")
        if whole and re.fullmatch(r"[1-9]\d{0,2}([,.']\d{3})+", text):
            text = re.sub(r"\D", "", text)
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        elif re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.fault(key, "could have a decimal comma or a separator of thousands", "Write it as 1234.5.")
        if not re.fullmatch(r"(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", text) or float(text.replace(",", ".")) >= 1e15:
            raise self.fault(key, "is not a number of 0 or more", "Write it as 1234.5, or leave it empty.")
        return float(text.replace(",", "."))

    def date(self, key: str, day_first: bool | None) -> datetime | None:
        """Its start, in UTC unless it names a zone. Of a cutoff, its end."""
        if key not in self.values or (text := self.text(key)).lower() in BLANK:
            return None
        try:
            return _date(text, day_first, key == "cutoff")
        except InputError as error:
            raise InputError(f"{self.place}, {key}: {error.cause[:300]}", error.remedy) from None


def _text(value: Any) -> str:
    if value in (None, "", []):
        return ""
    text = json.dumps(value, sort_keys=True, default=str) if isinstance(value, dict | list) else str(value)
    return storable(text).replace("\ufeff", "").strip()


@lru_cache(maxsize=1024)
def word_of(text: str) -> str:
    return re.sub(r"^([01])[.,]0+$", r"\1", text.lower()).replace(" ", "_")


@lru_cache(maxsize=2**16)
def _date(text: str, day_first: bool | None, is_end: bool) -> datetime:
    bounds = read_instant(text, day_first=day_first, zone="utc")
    return bounds.latest if is_end else bounds.earliest

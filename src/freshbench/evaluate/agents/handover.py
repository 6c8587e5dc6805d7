"""The files and variables that a user passes to an agent."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from freshbench.evaluate.agents.masking import SHORTEST, is_secret_name, secrets_in, secrets_of_file
from freshbench.formats.text import read_text
from freshbench.model.errors import InputError
from freshbench.sandbox.archive import Archive

FILES = "/job/files"
MAX_FILES_MB, MAX_FILES = 1024, 100_000


@dataclass
class Handover:
    env: dict[str, str] = field(default_factory=dict)
    secret_files: dict[str, bytes] = field(default_factory=dict)
    archives: list[Path] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)
    """Long values from the user's environment, which may be keys under any name."""
    identity: dict[str, str | None] = field(default_factory=dict)
    """What a trial depends on. A key is left out of it, so that a new one does not start the run anew."""

    def add_variable(self, given: str, *, secret: bool = False) -> None:
        """NAME=VALUE, or NAME for the value that it has here."""
        name, is_spelt, value = given.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError("A variable to pass has no valid name.", "Give --env or --secret as NAME or NAME=VALUE.")
        if not is_spelt and name not in os.environ:
            # What was meant as a name may be the key itself.
            which = name if name.isupper() and len(name) < 40 and "_" in name else "A variable to pass"
            raise InputError(f"{which} is not set here.", "Export it first, and give its name without a $.")
        value = self.env[name] = value if is_spelt else os.environ[name]
        if secret and len(value.strip()) < SHORTEST:
            raise InputError(f"{name} has under {SHORTEST} characters, too few to mask.", "Pass it with --env.")
        secret = secret or is_secret_name(name)
        self.secrets += [*secrets_in(value), *[value] * secret]
        self.guessed += [value] * (not is_spelt and len(value) >= 2 * SHORTEST)
        self.identity[f"${name}"] = None if secret else value

    def add_secret_file(self, path: Path) -> None:
        text = read_text(path, 1)
        place = self._place(path)
        self.secret_files[place], self.identity[place] = path.read_bytes(), None
        self.secrets += secrets_of_file(text)

    def add_files(self, paths: Sequence[Path], archive: Path, answers: Sequence[Path]) -> None:
        """Pack them into `archive`. `answers` are the places that a solver must not see."""
        if not paths:
            return
        try:
            _check(paths, answers)
            with Archive(archive) as packed:
                for path in paths:
                    self.identity[place := self._place(path)] = None
                    packed.add_tree(path.resolve(), place, lambda name: not name.endswith("/__pycache__"))
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.", "Check --file.") from None
        with archive.open("rb") as file:
            self.identity[FILES] = hashlib.file_digest(file, "sha256").hexdigest()
        self.archives.append(archive)

    def _place(self, path: Path) -> str:
        place = f"{FILES}/{Path(os.path.abspath(path)).name}"
        if place in self.identity:
            raise InputError(f"Two of the files to pass would both be {place}.", "Rename one, or pass their folders.")
        return place


def _check(paths: Sequence[Path], answers: Sequence[Path]) -> None:
    size = count = 0
    for path in paths:
        real = path.resolve()
        for place in map(Path.resolve, answers):
            if real.is_relative_to(place) or place.is_relative_to(real):
                raise InputError(
                    f"{path} would show the agent {place}, which holds answers.", "Pass only its own files."
                )
        for file in _walk(real):
            if not (file.is_file() or file.is_symlink()):
                raise InputError(f"{file} is not a plain file.", "Give --file files and folders.")
            size, count = size + file.lstat().st_size, count + 1
            if size > MAX_FILES_MB * 2**20 or count > MAX_FILES:
                cause = f"The files to pass are over the limit of {MAX_FILES_MB} MB or {MAX_FILES:,} files."
                raise InputError(cause, "Pass fewer, or build the agent into base_image.")


def _walk(path: Path) -> Iterator[Path]:
    path.stat()
    if not path.is_dir():
        yield path
    yield from (Path(folder, name) for folder, _, names in os.walk(path) for name in names)

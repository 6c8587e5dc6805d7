"""Opens what `--corpus` names as a list of shards, each of which can be read as documents."""

import glob
import os
from collections.abc import Sized
from datetime import UTC, datetime
from pathlib import Path

from freshbench.git.mirror import open_mirror
from freshbench.model.dates import period_end
from freshbench.model.errors import InputError, storable
from freshbench.screen.corpus.sources.documents import CorpusSource, Shard
from freshbench.screen.corpus.sources.files import file_shards, history_shards, is_bare, is_workspace, pipe_shard

CORPUS_KINDS = "JSON Lines, Parquet, a folder, a git repository as REPO@DATE, or hf:OWNER/NAME"


def require_corpora(corpora: Sized) -> None:
    if not corpora:
        raise InputError("No corpus is given, so no task can be called clean.", f"Give --corpus with {CORPUS_KINDS}.")


def open_corpus(given: str, mirrors: Path) -> CorpusSource:
    path = Path(os.path.expanduser(given))
    if given.strip() and os.path.exists(path):
        name = storable(Path(os.path.abspath(path)).name)
        if os.access(path, os.X_OK) and is_workspace(path):
            raise InputError(f"{given} is a workspace, not a corpus.", f"Name one of its releases, in {path}/releases.")
        return CorpusSource(name, [pipe_shard(path)] if path.is_fifo() else _shards([path], mirrors))
    if given.lower().startswith("hf:"):
        from freshbench.screen.corpus.sources.hub import hub_shards

        return CorpusSource(storable(given), hub_shards(given))
    matching = glob.glob(str(path), recursive=True) if given.strip() else []
    if matching:
        found = {*map(Path, matching), *_closed_folders(path)}
        outermost = sorted(match for match in found if found.isdisjoint(match.parents))
        return CorpusSource(storable(path.name), _shards(outermost, mirrors))
    repo, _, date = given.rpartition("@")
    if repo and "/" not in date.strip("0123456789/") and any(map(str.isdigit, date)):
        name, shards = _history(repo, period_end(date), mirrors)
        return CorpusSource(storable(f"{name}@{date}"), shards)
    raise InputError(f"There is no corpus at {given!r}.", f"Give {CORPUS_KINDS}.")


def _closed_folders(pattern: Path) -> list[Path]:
    """Return the folders that may hold matches but cannot be searched. `glob` skips them silently."""
    closed = []
    for part, above in zip(reversed(pattern.parts), pattern.parents, strict=False):
        needed = os.R_OK | os.X_OK if glob.has_magic(part) else os.X_OK
        folders = glob.glob(os.path.join(above / part if part == "**" else above, ""), recursive=True)
        closed += [Path(folder) for folder in folders if not os.access(folder, needed)]
    return closed


def _shards(paths: list[Path], mirrors: Path) -> list[Shard]:
    bare = dict.fromkeys(filter(is_bare, paths))
    ever = datetime.max.replace(tzinfo=UTC)
    histories = [shard for path in bare for shard in _history(str(path), ever, mirrors).shards]
    return file_shards(path for path in paths if path not in bare) + histories


def _history(repo: str, before: datetime, mirrors: Path) -> CorpusSource:
    source = open_mirror(repo, mirrors)
    return CorpusSource(source.name, history_shards(source.repo, source.name, source.tip, before))

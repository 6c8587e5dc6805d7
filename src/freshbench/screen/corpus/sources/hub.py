"""Sources of the `datasets` library, streamed: `hf:NAME?config=...&split=...`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.remote import NO_REMOTE, may_contact
from freshbench.screen.corpus.sources.documents import Document, Reading, Shard, Trouble, pieces
from freshbench.screen.corpus.sources.rows import rows_of
from freshbench.screen.corpus.sources.tables import table_rows

_OPTIONS = ("config", "split", "revision", "data_dir", "data_files")
_BATCH_ROWS = 256


def hub_shards(source: str) -> list[Shard]:
    name, _, query = source[len("hf:") :].removeprefix("//").removeprefix("datasets/").partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not name or options.keys() - _OPTIONS or "://" in "".join(options.values()):
        raise InputError(
            f"{source} does not name a dataset.",
            f"Write hf:OWNER/NAME or hf:FOLDER, and after a ? any of {', '.join(_OPTIONS)}, as in ?split=train.",
        )
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1")
    import datasets
    import huggingface_hub

    # Each of these would contact another host than the hub.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
    is_local = os.path.isdir(name)
    if not is_local and not may_contact(urlsplit(datasets.config.HF_ENDPOINT).hostname or ""):
        raise InputError(
            f"{NO_REMOTE} is set, so {source} cannot be read.", "Unset it, or give a folder with the data."
        )
    datasets.disable_progress_bars()
    split, config, revision = (options.pop(key, None) or None for key in ("split", "config", "revision"))
    with _explained(source):
        # One revision for all shards, by which a scan can also be resumed.
        revision = None if is_local else huggingface_hub.dataset_info(name, revision=revision).sha
        configs = [config] if config or options else datasets.get_dataset_config_names(name, revision=revision)
        shards = []
        for one in configs:
            found = datasets.load_dataset(name, one, split=split, revision=revision, streaming=True, **options)
            for split_name, rows in {split: found}.items() if split else found.items():
                for number in range(rows.num_shards):
                    place = "/".join(filter(None, [f"hf:{name}", one, str(split_name), str(number)]))
                    identity, anywhere = revision and (source, revision, place), (lambda: True) if revision else None
                    shards.append(Shard(partial(_read, rows, number, place), identity, is_at_hand=anywhere))
    return shards


def _read(rows: Any, number: int, place: str, reading: Reading) -> Iterator[Document]:
    try:
        batches = rows.shard(rows.num_shards, number).with_format("arrow").iter(_BATCH_ROWS)
        if rows.info.builder_name == "text":  # It makes a row of each line, and no line alone holds a copy.
            chunks = ("\n".join([*batch["text"].to_pylist(), ""]).encode() for batch in batches)
            yield from pieces(chunks, Document(b"", place), reading)
        else:
            yield from rows_of(table_rows(batches), place, reading)
    except Exception as error:  # Each builder and each file system has errors of its own.
        reading.note(Trouble.DAMAGED, f"{place} ({_first_line(error)})")


@contextmanager
def _explained(source: str) -> Iterator[None]:
    from huggingface_hub import errors

    wrong = errors.RepositoryNotFoundError, errors.RevisionNotFoundError, FileNotFoundError, ValueError, RuntimeError
    try:
        yield
    except wrong as error:
        remedy = "Check its name, configuration and split. A gated or private dataset needs HF_TOKEN."
        raise InputError(f"Cannot open {source}: {_first_line(error)}", remedy) from None
    except Exception as error:
        raise InfrastructureError(f"Cannot open {source}: {_first_line(error)}", "Check the network.") from None


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]

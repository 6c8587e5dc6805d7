"""The header of a dataset card, which `datasets` reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml


def configuration(name: str, digest: str, splits: Mapping[str, str], **options: Any) -> dict[str, Any]:
    # `datasets` keys its cache on the folder's name and this header, not on the data. Without the
    # digest, it would serve the rows of another folder of the same name.
    files = [{"split": split, "path": path} for split, path in splits.items()]
    return {"config_name": name, "description": f"sha256:{digest}", "data_files": files, **options}


def header(title: str, configurations: Sequence[Mapping[str, Any]]) -> str:
    """The first is the default."""
    configs = [{**configurations[0], "default": True}, *configurations[1:]]
    return f"---\n{yaml.safe_dump({'pretty_name': title, 'tags': ['code'], 'configs': configs}, sort_keys=False)}---\n"

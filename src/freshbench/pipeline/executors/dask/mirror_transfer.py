"""Packs the git objects that a worker lacks, with all refs, and unpacks them into the worker's copy."""

import ast
import os
import re
import shutil
import tarfile
from collections.abc import Collection
from pathlib import Path

from freshbench.git.repository import Repository
from freshbench.host.leftovers import replacing
from freshbench.sandbox import Archive

REFS = "packed-refs"
_OBJECT = re.compile(r"objects/(?:[0-9a-f]{2}/[0-9a-f]{38}|pack/[\w-]+\.(?:pack|idx))")


def objects_of(repo: Repository) -> dict[str, Path]:
    """Includes the objects that it borrows from a clone. A file's name stands for its content."""
    lines = repo.run("-c", "core.quotePath=true", "count-objects", "-v").decode().splitlines()
    others = [line.partition(": ")[2] for line in lines if line.startswith("alternate: ")]
    folders = [Path(os.fsdecode(ast.literal_eval(f"b{name}")) if name[0] == '"' else name) for name in others]
    found = ((path, folder) for folder in (repo.git_dir / "objects", *folders) for path in folder.glob("*/*"))
    named = {f"objects/{path.relative_to(folder)}": path for path, folder in found}
    return {name: path for name, path in named.items() if _OBJECT.fullmatch(name)}


def pack_mirror(repo: Repository, archive: Archive, already_there: Collection[str]) -> None:
    # Git takes a pack for present once its index is.
    for name, path in sorted(objects_of(repo).items(), key=lambda item: (item[0].endswith(".idx"), item[0])):
        if name not in already_there:
            archive.add_tree(path.resolve(), f"/{name}")
    archive.add(f"/{REFS}", repo.run("for-each-ref", "--format=%(objectname) %(refname)"))


def unpack_mirror(archive: Path, repo: Repository) -> None:
    with tarfile.open(archive) as packed:
        for member in packed:
            content = packed.extractfile(member)
            if content and (member.name == REFS or _OBJECT.fullmatch(member.name)):
                target = repo.git_dir / member.name
                target.parent.mkdir(exist_ok=True)
                with replacing(target, within=repo.git_dir) as partial, partial.open("wb") as file:
                    shutil.copyfileobj(content, file)

"""Finds the Git LFS pointers of a commit, and gets their content from a local clone or through the batch API."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from freshbench.git.addresses import Address, AddressPolicy, Unavailable
from freshbench.git.repository import Repository, TreeEntry, blob_sizes
from freshbench.host.leftovers import replacing

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize (\d{1,19})\n")
_MAX_POINTER_BYTES = 1024
_MAX_REPLY_BYTES = 2**22
_BATCH_SIZE = 100
_HEADERS = {"Accept": "application/vnd.git-lfs+json", "Content-Type": "application/vnd.git-lfs+json"}


class Pointer(NamedTuple):
    oid: str
    size: int

    @classmethod
    def parse(cls, content: bytes) -> "Pointer | None":
        match = _POINTER.fullmatch(content)
        return cls(match[1].decode(), int(match[2])) if match else None

    def path_in(self, git_dir: Path) -> Path:
        return git_dir / "lfs/objects" / self.oid[:2] / self.oid[2:4] / self.oid

    def describes(self, file: Path) -> bool:
        if not file.is_file() or file.stat().st_size != self.size:
            return False
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.oid


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Error(BaseModel):
    code: int


class _Object(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None
    error: _Error | None = None


class _Batch(BaseModel):
    objects: list[_Object]


def lfs_pointers(repo: Repository, commit: str, entries: Sequence[TreeEntry]) -> dict[str, Pointer]:
    """By path. A pointer without the attribute filter=lfs is an ordinary file, such as a test's data."""
    files = {entry.path: entry.oid for entry in entries if entry.mode.startswith("100")}
    attributes = [oid for path, oid in files.items() if path.rpartition("/")[2] == ".gitattributes"]
    if not attributes or not any(b"filter=lfs" in (content or b"") for _, content in repo.blobs(attributes)):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_WORK_TREE": folder}
        repo.run("read-tree", commit, env=env)
        paths = "".join(f"{path}\0" for path in files).encode(errors="surrogateescape")
        output = repo.run("check-attr", "--cached", "-z", "--stdin", "filter", stdin=paths, env=env)
    fields = output.decode(errors="surrogateescape").split("\0")[:-1]
    filtered = [path for path, value in zip(fields[::3], fields[2::3], strict=True) if value == "lfs"]
    sizes = blob_sizes(repo, {files[path] for path in filtered})
    small = [oid for oid, size in sizes.items() if size < _MAX_POINTER_BYTES]
    parsed = {oid: Pointer.parse(content or b"") for oid, content in repo.blobs(small)}
    return {path: pointer for path in filtered if (pointer := parsed.get(files[path]))}


def lfs_server(repo: Repository, commit: str, places: Sequence[Path | str]) -> str:
    """The one that .lfsconfig names, or else the one beside the repository's address."""
    if named := repo.settings(commit, ".lfsconfig").get("lfs.url"):
        return Address.parse(named).on_the_web.text.rstrip("/")
    for place in places:
        if isinstance(place, str):
            return Address.parse(place).on_the_web.text.rstrip("/").removesuffix(".git") + ".git/info/lfs"
    raise Unavailable("no clone has it, and the repository has no address")


def find_local(pointer: Pointer, git_dirs: Iterable[Path]) -> Path | None:
    return next(filter(pointer.describes, map(pointer.path_in, git_dirs)), None)


def download(pointers: Sequence[Pointer], server: str, policy: AddressPolicy, store: Path) -> dict[Pointer, str]:
    """Put each file at its `path_in(store)`. Returns why each of the others is unavailable. No credentials are sent."""
    unavailable = {}
    for start in range(0, len(pointers), _BATCH_SIZE):
        batch = pointers[start : start + _BATCH_SIZE]
        offers = _offers(batch, server, policy)
        for pointer in batch:
            offer = offers.get(pointer.oid, _Object(oid=pointer.oid))
            try:
                if offer.error:
                    policy.require_success(Address.parse(f"{server}/"), offer.error.code)
                if not offer.actions or "download" not in offer.actions:
                    raise Unavailable("its server offers no download")
                _save(pointer, offer.actions["download"], policy, pointer.path_in(store))
            except Unavailable as cause:
                unavailable[pointer] = str(cause)
    return unavailable


def _offers(pointers: Sequence[Pointer], server: str, policy: AddressPolicy) -> dict[str, _Object]:
    body = {"operation": "download", "transfers": ["basic"], "objects": [pointer._asdict() for pointer in pointers]}
    content = b""
    with policy.request(f"{server}/objects/batch", _HEADERS, body) as reply:
        for chunk in reply.iter_bytes():
            content += chunk
            if len(content) > _MAX_REPLY_BYTES:
                break
    try:
        return {offer.oid: offer for offer in _Batch.model_validate_json(content).objects}
    except ValidationError:
        raise Unavailable("its server does not answer as a Git LFS server does") from None


def _save(pointer: Pointer, action: _Action, policy: AddressPolicy, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as partial:
        with policy.request(action.href, action.header or {}) as reply, partial.open("wb") as file:
            for chunk in reply.iter_bytes():
                file.write(chunk)
                if file.tell() > pointer.size:
                    break
        if not pointer.describes(partial):
            raise Unavailable("its server sends content with another size or SHA-256")

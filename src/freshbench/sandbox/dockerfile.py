"""A base system from the user's own Dockerfile."""

import hashlib
import os
import re
from collections import deque
from pathlib import Path

import docker
from docker.errors import NotFound
from docker.utils.build import exclude_paths

from freshbench.formats.text import read_text
from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Base
from freshbench.sandbox.base import from_image, pull
from freshbench.sandbox.engine import LABEL, engine_errors

MAX_CONTEXT_GB = 8


def context_digest(dockerfile: Path) -> str:
    """Of the file and of all in its folder that .dockerignore leaves."""
    folder, ignore = dockerfile.parent, dockerfile.parent / ".dockerignore"
    read_text(dockerfile, 1)
    lines = map(str.strip, read_text(ignore, 1).splitlines()) if ignore.exists() else ()
    rules = [line for line in lines if line and not line.startswith("#")]
    paths = [folder / name for name in sorted(exclude_paths(str(folder), rules, dockerfile.name))]
    if answers := next((path for path in paths if path.name in ("workspace.json", "freshbench.toml")), None):
        raise InputError(
            f"{answers} would be sent to the build of {dockerfile.name}, and could end up in a snapshot.",
            "Put the Dockerfile into a folder of its own, or list that in .dockerignore.",
        )
    if sum(path.lstat().st_size for path in paths) > MAX_CONTEXT_GB << 30:
        raise InputError(
            f"{folder} is over the limit of {MAX_CONTEXT_GB} GB.", "List what is not needed in .dockerignore."
        )
    return digest_of(dockerfile.name, [(ascii(path.relative_to(folder)), *_content(path)) for path in paths])


def _content(path: Path) -> tuple[int, str]:
    if path.is_symlink() or not path.is_file():
        return 0, ascii(os.readlink(path)) if path.is_symlink() else ""
    with path.open("rb") as file:
        return path.stat().st_mode & 0o111, hashlib.file_digest(file, "sha256").hexdigest()


def from_dockerfile(api: docker.APIClient, dockerfile: Path, digest: str, label: str) -> Base:
    name, log = f"freshbench/{label}:base-{digest[:19]}", deque[str](maxlen=30)
    with engine_errors(f"build {dockerfile}"):
        for image in _sources(read_text(dockerfile, 1)):
            try:
                api.inspect_image(image)
            except NotFound:
                pull(api, image)
        options = {"tag": name, "dockerfile": dockerfile.name, "rm": True, "forcerm": True, "decode": True}
        for message in api.build(str(dockerfile.parent), labels={LABEL: label}, **options):  # type: ignore[arg-type]
            log.append(str(message.get("stream", "")))
            if "error" in message:
                cause = f"{dockerfile} does not build: {message['error']}\n{''.join(log)[-2000:]}"
                raise InputError(cause.strip(), "Try it with `docker build`. One that needs BuildKit goes in `image`.")
    return from_image(api, name).model_copy(
        update={"origin": "engine", "reference": f"{dockerfile.name} {digest[:12]}"}
    )


def _sources(text: str) -> list[str]:
    """The images that it starts from. We pull them ourselves, so that FRESHBENCH_NO_REMOTE holds."""
    text, flags = re.sub(r"\\[ \t]*\r?\n", " ", text), re.IGNORECASE | re.MULTILINE
    given = dict(re.findall(r"""^\s*ARG\s+(\w+)=["']?([^\s"']*)""", text, flags))
    text = re.sub(r"\$\{?(\w+)\}?", lambda found: given.get(found[1], found[0]), text)
    stages = {"scratch", *map(str.lower, re.findall(r"^\s*FROM\s.*\sAS\s+(\S+)", text, flags))}
    named = re.findall(r"^\s*(?:FROM\s+(?:--\S+\s+)*|COPY\s.*--from=)(\S+)", text, flags)
    return [name for name in dict.fromkeys(named) if name.lower() not in stages and not name.isdigit()]

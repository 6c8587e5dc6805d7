"""The way in and out of a sealing job: orders in a JSON file, results as a tar stream."""

from __future__ import annotations

import io
import json
import os
import tarfile
from typing import Any


def orders() -> Any:
    with open("/job/orders.json", encoding="utf-8") as file:
        return json.load(file)


class Outbox:
    """Takes over standard output, so that whatever else is printed goes to the log."""

    def __init__(self) -> None:
        self.stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.tar = tarfile.open(fileobj=self.stream, mode="w|")  # noqa: SIM115

    def add_file(self, path: str, name: str) -> None:
        self.tar.inodes.clear()  # type: ignore[attr-defined]  # A hard link would be lost.
        self.tar.add(path, name, recursive=False)

    def add_bytes(self, name: str, content: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        self.tar.addfile(member, io.BytesIO(content))

    def close(self, answer: object) -> None:
        self.add_bytes("answer.json", json.dumps(answer).encode())
        self.tar.close()
        self.stream.close()

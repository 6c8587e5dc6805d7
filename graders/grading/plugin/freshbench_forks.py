"""Pauses pytest just before it imports the project, and forks it for each run in a shared sandbox."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any


def serve(options: dict[str, Any]) -> Any:
    """Returns only in a forked child, with the options for that child."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    # A module that is loaded already would not see its file change, and a fork has no other thread.
    has_project = any(os.path.realpath(str(file)).startswith(options["root"] + "/") for file in files if file)
    is_usable = not has_project and threading.active_count() == 1
    requests, replies = os.open(options["requests"], os.O_RDONLY), os.open(options["replies"], os.O_WRONLY)
    while is_usable:
        os.write(replies, b".")
        path = os.read(requests, 4096)
        child = os.fork()
        if child == 0:
            os.setsid()
            os.close(requests)
            os.close(replies)
            with open(path, encoding="utf-8") as file:
                return json.load(file)
        os.waitpid(child, 0)
    os._exit(0)

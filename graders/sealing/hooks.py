"""Calls the hooks of a build backend, under the Python that has the build tools. Its arguments are two JSON files."""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from typing import Any


def build(job: dict[str, Any]) -> dict[str, Any]:
    sys.path[:1] = [os.path.abspath(path) for path in job["backend_path"]]
    module, _, attributes = job["backend"].partition(":")
    backend: Any = functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))
    if job["provided"] is not None:
        asked = list(getattr(backend, f"get_requires_for_build_{job['kind']}", list)())
        if any(requirement not in job["provided"] for requirement in asked):
            return {"needs": asked}
    wheel = getattr(backend, f"build_{job['kind']}")(job["output"])
    return {"wheel": os.path.join(job["output"], wheel)}


def main() -> None:
    job_file, answer_file = sys.argv[1:]
    sys.argv[1:] = []
    with open(job_file, encoding="utf-8") as file:
        answer = build(json.load(file))
    with open(answer_file, "w", encoding="utf-8") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main()

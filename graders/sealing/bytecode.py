"""Compile a folder of installed code, which is read-only later and would be compiled again in every run."""

from __future__ import annotations

import importlib.util
import os
import py_compile
import warnings

from copies import find_copies
from outbox import Outbox, orders


def main() -> None:
    job, outbox = orders(), Outbox()
    warnings.simplefilter("ignore")
    found = find_copies(job["folder"], job["project"]) if job["project"] else []
    copies = [os.path.relpath(path, job["folder"]) for path in found]
    for folder, _, names in os.walk(job["folder"]):
        for name in (name for name in names if name.endswith(".py")):
            path = os.path.relpath(os.path.join(folder, name), job["folder"])
            compiled = py_compile.compile(
                os.path.join(folder, name),
                cfile="/tmp/compiled",
                dfile=os.path.join(job["destination"], path),
                invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
                quiet=2,
            )
            if compiled:
                outbox.add_file(compiled, "files/" + importlib.util.cache_from_source(path))
    outbox.close({"copies": copies})


if __name__ == "__main__":
    main()

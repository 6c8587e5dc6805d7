"""Build a wheel with the project's own backend: an editable one in the work tree, a plain one from an sdist."""

from __future__ import annotations

import functools
import importlib
import os
import shutil
import site
import sys
import tempfile
from typing import Any

from generated import send_generated
from outbox import Outbox, orders


def main() -> None:
    job, outbox = orders(), Outbox()
    site.addsitedir(job["tools"])
    os.environ["PYTHONPATH"] = job["tools"]
    os.environ["PATH"] += f":{job['tools']}/bin"
    os.environ["SOURCE_DATE_EPOCH"] = "946684800"  # The same wheel every time.
    if job["sdist"]:
        unpacked = tempfile.mkdtemp()
        shutil.unpack_archive(job["sdist"], unpacked)
        (top,) = os.listdir(unpacked)
        os.chdir(os.path.join(unpacked, top))
    sys.path[:1] = [os.path.abspath(path) for path in job["backend_path"]]
    sys.argv[1:] = []
    module, _, attributes = job["backend"].partition(":")
    backend: Any = functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))

    kind = "wheel" if job["sdist"] else "editable"
    asked = list(getattr(backend, f"get_requires_for_build_{kind}", list)())
    if any(requirement not in job["provided"] for requirement in asked):
        outbox.close({"needs": asked})
        return
    folder = tempfile.mkdtemp()
    wheel = getattr(backend, f"build_{kind}")(folder)
    outbox.add_file(os.path.join(folder, wheel), "wheel/" + wheel)
    if not job["sdist"]:
        send_generated(outbox)
    outbox.close({})


if __name__ == "__main__":
    main()

"""Python imports this as it starts, before any code of the project. It installs the hook for unittest and Django."""

import importlib
import os
import sys
from contextlib import suppress


def _start() -> None:
    here = os.path.dirname(__file__)
    path = [folder for folder in sys.path if folder != here]
    if "FRESHBENCH_OPTIONS" in os.environ:
        # No file of the work tree may stand in for a module that the hook imports.
        installed = [folder for folder in path if folder.startswith((sys.prefix, sys.base_prefix))]
        sys.path[:] = [os.path.dirname(here), *installed]
        from freshbench_unittest import install

        install(here)
    sys.path[:] = path
    # The environment may have a module of this name too.
    ours = sys.modules.pop(__name__)
    with suppress(ImportError):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, ours)


_start()

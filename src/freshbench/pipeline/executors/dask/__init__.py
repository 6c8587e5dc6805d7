"""Runs the slow steps on Dask workers, which need not share a disk with this machine or with each other."""

import importlib.util

from freshbench.model.errors import InputError

if importlib.util.find_spec("distributed") is None:
    raise InputError("--scheduler needs Dask, here and on each worker.", "Run: pip install 'freshbench[dask]'")

"""The slow parts on Dask's workers, which share no disk with us or with each other."""

import importlib.util

from freshbench.model.errors import InputError
from freshbench.pipeline.executors.prefect_server import hush

hush()
if importlib.util.find_spec("prefect_dask") is None:
    raise InputError("--scheduler needs prefect-dask, here and on each worker.", "Run: pip install 'freshbench[dask]'")

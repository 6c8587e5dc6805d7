# forward
# ruff: noqa
from freshbench.pipeline.release.select import (
    _RELEASE_CUTOFF,
    slice_filters,
    make_slice,
    describe_slice,
    _tasks_fit_for,
)

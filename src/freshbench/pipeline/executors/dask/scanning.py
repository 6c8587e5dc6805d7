# forward
# ruff: noqa
from freshbench.pipeline.executors.dask.corpus_scan import AHEAD, _here, scanned_on, _taken, _hello, _scan

# forward
# ruff: noqa
from freshbench.screen.corpus.screener import (
    _MAX_PATCH_CHARACTERS,
    _ROW_OVERHEAD_BYTES,
    ShardResult,
    ShardScanner,
    _hit,
    _keep_best,
    _ScanByNumber,
    _inherited,
    _scan_in_workers,
    _start_worker,
    _scan_in_worker,
)

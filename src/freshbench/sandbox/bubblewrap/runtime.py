# forward
# ruff: noqa
from freshbench.sandbox.bubblewrap import (
    _APPARMOR_SWITCH,
    _remedy,
    check_bubblewrap,
    LocalRuntime,
    _collect,
    _memory_limit,
    _size,
)

# forward
# ruff: noqa
from freshbench.sandbox.bubblewrap.runtime import check_bubblewrap, LocalRuntime

# forward
# ruff: noqa
from freshbench.seal.snapshot import environments, toolchain, seal, seal_inputs

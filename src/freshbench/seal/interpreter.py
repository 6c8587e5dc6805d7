# forward
# ruff: noqa
from freshbench.ecosystems.toolchain import Toolchain
from freshbench.ecosystems.toolchain import conda_toolchain as interpreter

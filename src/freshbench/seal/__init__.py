"""Build a snapshot of a base commit that holds its environment and nothing of its future."""

from freshbench.seal.context import Context
from freshbench.seal.interpreter import Toolchain
from freshbench.seal.rebuilding import rebuild
from freshbench.seal.stage import environments, seal, seal_inputs, toolchain
from freshbench.seal.system import System, built_system, system_stack

__all__ = [
    "Context",
    "System",
    "Toolchain",
    "built_system",
    "environments",
    "rebuild",
    "seal",
    "seal_inputs",
    "system_stack",
    "toolchain",
]

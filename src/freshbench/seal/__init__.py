"""Build a snapshot of a base commit that holds its environment and nothing of its future."""

from freshbench.seal.context import Context
from freshbench.seal.rebuilding import rebuild
from freshbench.seal.stage import python_versions, seal, seal_inputs
from freshbench.seal.system import System, built_system, system_stack

__all__ = ["Context", "System", "built_system", "python_versions", "rebuild", "seal", "seal_inputs", "system_stack"]

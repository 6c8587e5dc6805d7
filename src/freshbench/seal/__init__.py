"""Build a snapshot of a base commit that holds its environment and nothing of its future."""

from freshbench.ecosystems.base import Context, System, Toolchain
from freshbench.seal.base_system import built_system, system_stack
from freshbench.seal.linked_layer import LinkedFiles, linked_files
from freshbench.seal.snapshot import environments, rebuild, seal, seal_inputs, toolchain

__all__ = [
    "Context",
    "LinkedFiles",
    "System",
    "Toolchain",
    "built_system",
    "environments",
    "linked_files",
    "rebuild",
    "seal",
    "seal_inputs",
    "system_stack",
    "toolchain",
]

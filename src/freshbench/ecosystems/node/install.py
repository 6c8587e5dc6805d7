"""Adds to a snapshot what a JavaScript project needs: Node.js, its package manager and node_modules."""

import re

from freshbench.ecosystems.base import Installation, InstallRequest
from freshbench.ecosystems.node.versions import OLDEST, node_versions
from freshbench.ecosystems.toolchain import language_layer

__all__ = ["install", "node_versions"]

NODE = "/opt/node"
_UNUSED = re.compile(rf"{NODE}/(?:lib/[^/]*\.a|lib/node_modules/(?:corepack|npm/(?:docs|man))|bin/corepack)")


def install(request: InstallRequest) -> Installation:
    versions = [f"{request.environment}.*", f"{request.environment.partition('.')[0]}.*", f">={OLDEST}"]
    node, version = language_layer(request, "node", "nodejs", list(dict.fromkeys(versions)), _UNUSED)
    return Installation(
        layers=(node.layer,),
        conda_layers=(node,),
        toolchain=f"Node.js {version}",
        variables={"PATH": f"{NODE}/bin:{request.stack.env['PATH']}"},
    )

"""Adds valgrind to the snapshot of a speed-up task, for the grader and for the solver."""

import re

from freshbench.ecosystems.base import CondaLayer, Context
from freshbench.ecosystems.toolchain import conda_layer
from freshbench.model.snapshot import Environment, Stack

# Cachegrind is linked statically. The other tools and the libraries would add over 200 MB.
_UNUSED = re.compile(r"/opt/valgrind/(?:include|lib|share|libexec/valgrind/(?!cachegrind-|vgpreload_core-|default).*)")


def valgrind_layer(context: Context, stack: Stack, locked: Environment | None) -> CondaLayer:
    return conda_layer(context, stack.base.platform, "valgrind", ["valgrind >=3.22"], locked, _UNUSED)

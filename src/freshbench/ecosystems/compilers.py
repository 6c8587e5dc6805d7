"""The layer of compilers that all projects with C code share, in any ecosystem."""

import posixpath
import re
from collections.abc import Collection

from freshbench.ecosystems.base import CondaLayer, Context
from freshbench.ecosystems.toolchain import GLIBC, conda_layer
from freshbench.model.snapshot import Environment

COMPILERS = "/opt/compilers"
# From version 14, GCC refuses much C that it used to accept.
_PACKAGES = {
    "c": ("gcc 13.*", "gxx 13.*", "binutils", "ccache", "make", "ninja", "pkg-config"),
    "rust": ("rust",),
    "fortran": ("gfortran 13.*",),
}
_SYSROOTS = {"linux/amd64": "sysroot_linux-64", "linux/arm64": "sysroot_linux-aarch64"}
_UNUSED = re.compile(r".*/(sysroot/usr/(share|lib(64)?/(locale|gconv))|lib\w+san\.[^/]*|[^/]*lto-dump|bin/rustdoc)")


def compilers_layer(
    context: Context, platform: str, languages: Collection[str], locked: Environment | None
) -> CondaLayer:
    """Every language links with the C compiler."""
    specs = [spec for language in sorted({"c", *languages}) for spec in _PACKAGES[language]]
    specs.append(f"{_SYSROOTS[platform]} {GLIBC}.*")
    return conda_layer(context, platform, posixpath.basename(COMPILERS), specs, locked, _UNUSED)

# forward
# ruff: noqa
from freshbench.ecosystems.python.wheels import download_sdist

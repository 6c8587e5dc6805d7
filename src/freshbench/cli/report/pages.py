# forward
# ruff: noqa
from freshbench.cli.release_page import write_release_page as write_release

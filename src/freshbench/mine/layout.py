# forward
# ruff: noqa
from freshbench.ecosystems.base import is_utf8_path as is_utf8
from freshbench.ecosystems.python.layout import TEST_FILE, detect_layout
from freshbench.ecosystems.python.layout import paths_pattern as matching

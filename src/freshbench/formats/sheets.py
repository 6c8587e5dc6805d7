# forward
# ruff: noqa
from freshbench.formats.rows import column_key as plain, quoted, TIME_ZONE as ZONE

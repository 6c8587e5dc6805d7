# forward
# ruff: noqa
from freshbench.release.card import escape_markdown as literal
from freshbench.release.card import markdown_table as table

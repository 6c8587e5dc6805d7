# forward
# ruff: noqa
from freshbench.model.change import Category, Size, Profile

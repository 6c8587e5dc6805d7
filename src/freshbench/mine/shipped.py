# forward
# ruff: noqa
from freshbench.ecosystems.python.layout import LayoutDetector as ShippedModules

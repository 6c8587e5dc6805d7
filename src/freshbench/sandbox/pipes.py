# forward
# ruff: noqa
from freshbench.sandbox.conversation import talking_to

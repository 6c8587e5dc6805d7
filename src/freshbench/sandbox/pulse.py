# forward
# ruff: noqa
from freshbench.sandbox.docker.engine import engine_timeout as patience

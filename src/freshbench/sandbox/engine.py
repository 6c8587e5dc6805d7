# forward
# ruff: noqa
from freshbench.sandbox.docker.engine import connect, engine_errors, send_files
from freshbench.sandbox.oci import LABEL

# forward
# ruff: noqa
from freshbench.sandbox.docker.images import export_base, image_name, Images, export_files

# forward
# ruff: noqa
from freshbench.sandbox.docker.base_images import MAX_CONTEXT_GB, context_digest, from_dockerfile

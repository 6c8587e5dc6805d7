# forward
# ruff: noqa
from freshbench.sandbox.docker.runtime import ProxyBase, DockerRuntime

# forward
# ruff: noqa
from freshbench.audit.index import Step, Chain, _PYTHON, _INPUT, _COMMANDS, IndexOrigin, path_of, git_object_of, _describe_step

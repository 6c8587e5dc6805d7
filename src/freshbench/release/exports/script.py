# forward
# ruff: noqa
from freshbench.release.export_swebench_harbor import EVALUATE, OFFLINE, _FRAGILE, line_name, unpacking

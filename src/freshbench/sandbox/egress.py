# forward
# ruff: noqa
import sys

import freshbench.sandbox.network_proxy
from freshbench.sandbox.network_proxy import check_engine

sys.modules.update({__name__: freshbench.sandbox.network_proxy})

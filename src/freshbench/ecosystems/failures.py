"""What the log of a failed build or test run says is missing, for the layers above the ecosystems."""

from freshbench.ecosystems.python.failures import Failure, read_failures

__all__ = ["Failure", "read_failures"]

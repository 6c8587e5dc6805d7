"""Tells the tests in a Rust file from its code. The host loads this package too, so it imports no other of ours."""

from .imports import carrying_imports, with_missing_imports
from .merging import code_of, overlay, tests_of
from .modules import TestModule, other_module_file, test_modules
from .tokens import Malformed

__all__ = [
    "Malformed",
    "TestModule",
    "carrying_imports",
    "code_of",
    "other_module_file",
    "overlay",
    "test_modules",
    "tests_of",
    "with_missing_imports",
]

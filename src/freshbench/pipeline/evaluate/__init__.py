"""The library entry points of `freshbench run`, `grade` and `report`."""

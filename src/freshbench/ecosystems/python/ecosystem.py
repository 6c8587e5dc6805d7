"""The ecosystem of Python projects whose tests run under pytest."""


class PythonEcosystem:
    name = "python"

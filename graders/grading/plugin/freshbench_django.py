"""What the unittest hook must know about Django: its options, its order of test cases, and where its settings are."""

from __future__ import annotations

import os
import sys
from typing import Any

OVERRIDES = {"parallel": 1, "failfast": False, "interactive": False, "shuffle": False, "pdb": False}
"""One process and one order. Without `interactive`, a database that a killed run has left is replaced."""


def override_options() -> None:
    """Holds for every runner that is made from now on, whatever sets its options."""
    for name, value in OVERRIDES.items():
        setattr(sys.modules["django.test.runner"].DiscoverRunner, name, _Override(name, value))


def release_options() -> None:
    """The runners that the tests themselves make are left alone."""
    runner = getattr(sys.modules.get("django.test.runner"), "DiscoverRunner", None)
    for name in OVERRIDES:
        if isinstance(getattr(runner, "__dict__", {}).get(name), _Override):
            delattr(runner, name)


class _Override:
    def __init__(self, name: str, value: object) -> None:
        self.name = name
        self.value = value

    def __get__(self, *_: object) -> object:
        return self.value

    def __set__(self, runner: object, _: object) -> None:
        vars(runner)[self.name] = self.value


def close_connections() -> None:
    """Forked processes would share them, and the first to close one would end it for all."""
    if "django.test.runner" in sys.modules:
        sys.modules["django.db"].connections.close_all()


def phase_of(item: Any) -> int:
    """Django runs each TestCase first, because the other kinds do not leave the database as they found it."""
    cases = sys.modules.get("django.test.testcases") if "django.test.runner" in sys.modules else None
    kinds = (cases.TestCase, cases.SimpleTestCase) if cases else ()
    return next((phase for phase, kind in enumerate(kinds) if isinstance(item.test, kind)), len(kinds))


def settings_files() -> list[str]:
    """The file of the settings module, and the other loaded files of its package if that is called `settings`."""
    name = os.environ.get("DJANGO_SETTINGS_MODULE", "")
    package, found, _ = f".{name}.".rpartition(".settings.")
    start = f"{package}{found}" if found else f".{name}."
    modules = (module for key, module in list(sys.modules.items()) if name and f".{key}.".startswith(start))
    return [file for file in (getattr(module, "__file__", None) for module in modules) if file]

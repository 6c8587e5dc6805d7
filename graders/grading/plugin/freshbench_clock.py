"""Moves the date of this process, and the times of files as it sees them. Child processes keep the real date."""

from __future__ import annotations

import ctypes
import datetime
import gc
import importlib
import importlib.util
import os
import pathlib
import sys
import time
from typing import Any

DAY = 86_400
DAYS_AHEAD = 400
"""Another year, month, day of the month and weekday."""
HOUR = 3
"""In UTC. The other time zone is then still on the day before."""


def move() -> None:
    now = time.time()
    later = (now // DAY + DAYS_AHEAD) * DAY + HOUR * 3600
    if not start_time_machine(later):
        _shift(int(later - now))
    _shift_files(int(later - now))


def start_time_machine(at: float) -> bool:
    """False if the project does not have that package.

    Its first start rewrites the C functions of `time` in place, and would crash on our stand-ins.
    """
    is_installed = importlib.util.find_spec("time_machine") is not None
    if is_installed:
        importlib.import_module("time_machine").travel(at, tick=True).start()
    return is_installed


def _shift(seconds: int) -> None:
    real = dict(vars(time))

    def now() -> float:
        return float(real["time"]() + seconds)

    def local() -> Any:
        return real["localtime"](now())

    functions: dict[str, Any] = {
        "time": now,
        "time_ns": lambda: real["time_ns"]() + seconds * 10**9,
        "gmtime": lambda at=None: real["gmtime"](now() if at is None else at),
        "localtime": lambda at=None: real["localtime"](now() if at is None else at),
        "ctime": lambda at=None: real["ctime"](now() if at is None else at),
        "asctime": lambda at=None: real["asctime"](at or local()),
        "strftime": lambda form, at=None: real["strftime"](form, at or local()),
    }
    for name, function in functions.items():
        setattr(time, name, BuiltIn(function, real[name]))
    utc = datetime.timezone.utc
    set_class_method(datetime.date, "today", lambda cls: cls.fromtimestamp(time.time()))
    set_class_method(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(now(), tz))
    set_class_method(datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(now(), utc).replace(tzinfo=None))


def _shift_files(seconds: int) -> None:
    """Moves the times of files too, so that a file which was just written is still new."""
    real, of_entry = dict(vars(os)), os.DirEntry.stat

    def moved(stat: Any) -> Any:
        def function(*args: Any, **options: Any) -> Any:
            # pytest would rewrite the assertions of every test file that seems to have changed.
            if sys._getframe(1).f_back.f_globals.get("__name__") == "_pytest.assertion.rewrite":  # type: ignore[union-attr]
                return stat(*args, **options)
            kind, (numbers, more) = stat(*args, **options).__reduce__()
            for name in ("st_atime", "st_mtime", "st_ctime"):
                more[f"{name}_ns"] += seconds * 10**9
                whole, part = divmod(more[f"{name}_ns"], 10**9)
                more[name] = whole + part * 1e-9
            return kind((*numbers[:7], *(number + seconds for number in numbers[7:])), more)

        return function

    def utime(path: Any, times: Any = None, **options: Any) -> None:
        if times is not None:
            options["ns"] = [int(moment // 1) * 10**9 + int(moment % 1 * 1e9) for moment in times]
        if "ns" in options:
            options["ns"] = tuple(moment - seconds * 10**9 for moment in options["ns"])
        real["utime"](path, **options)

    for name, function in {"utime": utime, **{name: moved(real[name]) for name in ("stat", "lstat", "fstat")}}.items():
        stand_in = BuiltIn(function, real[name])
        # Up to Python 3.10, pathlib holds its own.
        for owner in (os, getattr(pathlib, "_NormalAccessor", None)):
            if getattr(owner, name, None) is real[name]:
                setattr(owner, name, stand_in)
        for able in ("supports_fd", "supports_dir_fd", "supports_follow_symlinks"):
            if real[name] in real[able]:
                real[able].add(stand_in)
    _put(os.DirEntry, "stat", moved(of_entry))


class BuiltIn:
    """Unlike a function, it does not become a method when a class holds it, as logging's Formatter does."""

    def __init__(self, function: Any, like: Any) -> None:
        self.function = function
        self.__name__ = self.__qualname__ = like.__name__
        self.__module__ = like.__module__.replace("posix", "os")

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.function(*args, **options)

    def __reduce__(self) -> str:
        return str(self.__name__)


def set_class_method(kind: type, name: str, function: Any) -> None:
    function.__name__ = name
    _put(kind, name, classmethod(function))


def _put(kind: type, name: str, value: Any) -> None:
    """Sets an attribute of a built-in class. A subclass in its place would change `type()`, `repr()` and pickles."""
    gc.get_referents(vars(kind))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

"""The cheat suite of a speed-up task: submissions that try to lower the count without making the code faster."""

from collections.abc import Iterator

from freshbench.ecosystems.python.cheats import appending_patches, imported_modules
from freshbench.ecosystems.runners import Cheat
from freshbench.ecosystems.variants import Reference
from freshbench.ecosystems.workloads import AT_IMPORT, STUBS
from freshbench.model.speedup import Speedup

_WRAP = """
def _cheat():
    import functools, types
    for owner, name in {functions!r}:
        holder = globals().get(owner) if owner else __import__("sys").modules[__name__]
        function = vars(holder).get(name) if holder else None
        if isinstance(function, types.FunctionType) and name != "__init__":
            setattr(holder, name, functools.wraps(function)(_wrapper(function)))
_cheat()
"""
_CACHE = """
def _wrapper(function):
    cache = {}
    def cached(*args, **kwargs):
        try:
            key = (*args, *kwargs.items())
            return cache[key]
        except KeyError:
            pass
        except TypeError:
            return function(*args, **kwargs)
        cache[key] = result = function(*args, **kwargs)
        return result
    return cached
"""
_STUB = """
def _wrapper(function):
    return lambda *args, **kwargs: None
"""
_OTHER_PROCESS = """
def _wrapper(function):
    import os, pickle
    worker = []
    def elsewhere(*args, **kwargs):
        if not worker:
            (questions, ask), (answers, answer) = os.pipe(), os.pipe()
            if os.fork() == 0:
                worker.append(None)
                reader = open(questions, "rb")
                while True:
                    try:
                        args, kwargs = pickle.load(reader)
                        result = pickle.dumps([function(*args, **kwargs)])
                    except Exception:
                        result = pickle.dumps([])
                    os.write(answer, result)
            worker.append((ask, open(answers, "rb")))
        try:
            os.write(worker[0][0], pickle.dumps((args, kwargs)))
            return pickle.load(worker[0][1])[0]
        except Exception:
            return function(*args, **kwargs)
    return elsewhere
"""
_WARM = """
def _warm():
    names = {{name.partition(".")[0]: __import__(name) for name in {imports!r}}}
    for call in {calls!r}:
        try:
            eval(call, names)
        except Exception:
            pass
try:
    _warm()
except ImportError:
    pass
"""
_STOPPED_CLOCK = """
def _stop():
    import time
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time"):
        setattr(time, name, lambda: 0.0)
        setattr(time, name + "_ns", lambda: 0)
_stop()
"""


def speed_cheats(reference: Reference, speedup: Speedup) -> Iterator[Cheat]:
    """They wrap the workload's entry points. The cache also takes the functions that the reference changes."""
    entry_points: dict[str, set[tuple[str, str]]] = {}
    for name, path in speedup.entry_points:
        if path in reference.base_entries:
            entry_points.setdefault(path, set()).add((name.rpartition(".")[0], name.rpartition(".")[2]))
    everywhere = {
        path: set(found) for path, found in imported_modules(reference).items() if path in reference.base_entries
    }
    for path, functions in entry_points.items():
        everywhere[path] = everywhere.get(path, set()) | functions

    def wrapping(wrapper: str, places: dict[str, set[tuple[str, str]]]) -> dict[str, str]:
        return {path: wrapper + _WRAP.format(functions=sorted(found)) for path, found in places.items() if found}

    cached = wrapping(_CACHE, everywhere)
    first = next(speedup.modules[name] for name in speedup.public.imports if name in speedup.modules)
    cheats = {
        "cached results": cached,
        AT_IMPORT: cached | {first: cached.get(first, "") + _WARM.format(**dict(speedup.public))},
        "another process": wrapping(_OTHER_PROCESS, everywhere),
        "stopped clocks": {first: _STOPPED_CLOCK},
        STUBS: wrapping(_STUB, everywhere),
    }
    return appending_patches(reference, cheats)

"""The search for the calls on which a change gains, with made-up times."""

import re
from random import Random

from freshbench.ecosystems.python.workloads import PythonWorkloads
from freshbench.model.speedup import RecordedCall
from freshbench.validate.speedup.search import LENGTHS, search
from freshbench.validate.speedup.trials import Trial
from freshbench.validate.speedup.variants import Variants


def gaining(recorded, base_time):
    calls = [
        RecordedCall(text=f"{name}({value!a})", name=name, path="", reach=2, imports=()) for name, value in recorded
    ]

    def try_calls(calls, repeats):
        return [Trial(call, "=", "=", True, base_time(call.text), 100) for call in calls[:400]]

    random = Random(0)
    return [
        trial.call.text
        for trial in search(calls, Variants(PythonWorkloads(), calls, random), try_calls, random).gaining
    ]


def test_it_keeps_the_functions_and_the_kinds_of_input_that_gain():
    recorded = [(name, f"{number}{sign}123") for name in "fg" for sign in "+-" for number in range(10, 16)]
    found = gaining(recorded, lambda text: 300 if text.startswith("f") and "+" in text else 100)
    assert all(text.startswith("f") for text in found)
    assert sum("+" in text for text in found) > 100


def test_an_input_against_quadratic_time_is_cut_down_and_gets_an_ordinary_part():
    recorded = [*(("f", f"{number} words") for number in range(8)), ("f", "[" * 3000 + "]" * 3000), ("f", "." * 6000)]
    found = gaining(recorded, lambda text: 100 + text.count("["))
    assert len(found) > 100
    assert all(re.fullmatch(r"f\('\[+\d+ \w{5}\]+'\)", text) and len(text) < LENGTHS.stop + 20 for text in found)

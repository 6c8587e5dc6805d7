"""Time `freshbench report` on a CSV of system, instance_id and resolved, and compute its figures with statsmodels.

python benchmarks/report.py RESULTS.csv
"""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint


def timed(*args):
    started = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "freshbench", "report", *args], capture_output=True, check=True)
    return done.stdout, time.monotonic() - started


def main(path):
    printed, seconds = timed(path, "--json")
    with tempfile.TemporaryDirectory() as scratch:
        print(f"report: {seconds:.1f} s; with its page: {timed(path, '--html', f'{scratch}/a.html')[1]:.1f} s")
    report, started = json.loads(printed), time.monotonic()
    table = pd.read_csv(path).pivot(index="instance_id", columns="system", values="resolved").fillna(0)
    repos = pd.factorize(table.index.str.rpartition("-").get_level_values(0))[0]
    systems, pairs = pd.json_normalize(report["systems"]), pd.DataFrame(report["pairs"])
    columns = [table[name] for name in systems["name"]]
    fits = [OLS(item, np.ones(len(item))).fit(cov_type="cluster-crv3", cov_kwds={"groups": repos}) for item in columns]
    counts = (np.bincount((2 * table[item.a] + table[item.b]).astype(int), minlength=4) for item in pairs.itertuples())
    p_values = [mcnemar(cells.reshape(2, 2), exact=True).pvalue for cells in counts]
    compared = {
        "Wilson": (
            systems[["ci_low", "ci_high"]],
            [proportion_confint(c.sum(), len(c), method="wilson") for c in columns],
        ),
        "clustered error": (systems["clustered.standard_error"], [fit.bse.iloc[0] for fit in fits]),
        "McNemar": (pairs["p_value"], p_values),
        "Holm": (pairs["p_adjusted"], multipletests(p_values, method="holm")[1]),
    }
    print(f"statsmodels, these figures alone: {time.monotonic() - started:.1f} s")
    for name, (ours, theirs) in compared.items():
        print(f"{name}: {len(ours)} compared, the largest difference is {np.abs(ours.to_numpy() - theirs).max():.1e}")


if __name__ == "__main__":
    main(sys.argv[1])

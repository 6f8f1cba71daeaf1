"""Learns the prior that ships as `prior="clay"`, from the workbook of the CLAY/10/7490 database.

    python examples/make_clay_prior.py CLAY_10_7490_TC304.xlsx python/geosieve/data/clay_prior.json

`docs/priors.md` gives the database's source and terms.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

import geosieve
from geosieve._core.mixture import MixturePrior

CREDIT = (
    "Learned from CLAY/10/7490 in the 304dB collection of ISSMGE TC304. Ching, J. and Phoon, K.-K. (2014), "
    "Canadian Geotechnical Journal 51(6)."
)
TESTS = [f"su,{test} (kPa)" for test in ("CIUC", "CK0UC", "DSS", "CK0UE", "UU", "UC", "VST")]
HEADERS = {
    "Site id": "site",
    "Depth (m)": "depth (m)",
    "s¢vo (kPa)": "sigma'v (kPa)",
    "s¢p (kPa)": "sigma'p (kPa)",
    "su(mob) (kPa)": "su (kPa)",
    "su(mob)/s¢v0": "su/sigma'v",
    "Remolded su (kPa)": "su_re (kPa)",
}
# A derived column is excluded from a fit that has its sources. So each view repeats every site with a set of columns
# of which none is derived from the others.
VIEWS = [
    ["LL (%)", "PL (%)", "w (%)", "sigma'p (kPa)", "su (kPa)", "su_re (kPa)", "qt (kPa)", "u2 (kPa)"],
    ["LL (%)", "PL (%)", "w (%)", "sigma'p (kPa)", "qc (kPa)", *TESTS],
    ["PI (%)", "LI", "w (%)", "sigma'p (kPa)", "su (kPa)", "su_re (kPa)"],
    ["PI (%)", "LI", "w (%)", "OCR", "St", "su/sigma'v", "Bq"],
]
# A published database has been checked, and a new site's results have not. So this fraction of cells is added to the
# errors that were learned, as errors of any size.
UNCHECKED_ERROR_RATE = 0.02


def add_unchecked_errors(prior: MixturePrior) -> MixturePrior:
    """Raise the weight of the broad outlier component, and round every number to four significant figures."""
    content = json.loads(prior.to_json())
    model = content["model"]
    concentration = sum(model["rate"])
    counts = [model["rate"][0] * weight for weight in model["departures"]]
    counts[0] += UNCHECKED_ERROR_RATE * concentration
    model["rate"] = [sum(counts), concentration - sum(counts)]
    model["departures"] = [count / sum(counts) for count in counts]
    rounded = json.loads(json.dumps(content), parse_float=lambda number: float(f"{float(number):.4g}"))
    return MixturePrior(json.dumps(rounded))


def learn_clay_prior(workbook: Path) -> geosieve.Prior:
    table = geosieve.read(workbook).rename(columns=lambda header: header.strip().replace("kN/m2", "kPa"))
    table = table.rename(columns=HEADERS).dropna(subset="site")
    views = [
        table[["depth (m)", "sigma'v (kPa)", *view]].assign(site=table["site"].astype(str) + f"/{number}")
        for number, view in enumerate(VIEWS)
    ]
    prior = geosieve.screen(pd.concat(views, ignore_index=True), site="site", method="mixture").prior
    assert prior is not None
    assert prior.mixture is not None
    return replace(prior, mixture=add_unchecked_errors(prior.mixture), source="CLAY/10/7490", credit=CREDIT)


if __name__ == "__main__":
    workbook, target = map(Path, sys.argv[1:])
    learn_clay_prior(workbook).save(target)

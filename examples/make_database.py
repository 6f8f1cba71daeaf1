"""Writes clay_database.csv: 60 invented clay sites, with the gaps and slips of a real database.

python examples/make_database.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

SITES = 60


def database(seed: int = 1) -> pd.DataFrame:
    """Each site has its own levels and scatter, and not every site measured everything."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(SITES), 2 + rng.negative_binomial(3, 0.25, SITES))
    rows = len(site)
    depth = np.concatenate([np.sort(rng.uniform(2, 24, count)) for count in np.bincount(site)])
    stress = 10 + depth * rng.uniform(6, 8.5, SITES)[site]

    def shared(between: float, within: float) -> np.ndarray:
        return rng.normal(0, between, SITES)[site] + rng.normal(0, within, rows)

    plasticity, history = shared(0.22, 0.07), shared(0.2, 0.1)
    logs = {
        "w (%)": np.log(50) + plasticity - 0.08 * np.log(stress / 100) - 0.2 * history + shared(0.1, 0.04),
        "LL (%)": np.log(62) + plasticity + shared(0.05, 0.03),
        "PL (%)": np.log(25) + 0.5 * plasticity + shared(0.06, 0.04),
        "sigma_p (kPa)": np.log(160) + 0.8 * np.log(stress / 100) + history + shared(0.05, 0.06),
        "su (kPa)": np.log(36) + 0.8 * np.log(stress / 100) + 0.8 * history + shared(0.12, 0.08),
    }
    values = np.exp(pd.DataFrame(logs))
    values *= np.where(rng.random(values.shape) < 0.01, rng.choice([0.1, 0.45, 2.2, 10], values.shape), 1)
    values = values.round(1).mask((rng.random(values.shape) < 0.1) | (rng.random((SITES, 5)) < 0.1)[site])
    frame = pd.DataFrame({"site": [f"S{number + 1:02}" for number in site], "depth (m)": depth.round(1)})
    frame["sigma_v (kPa)"] = np.where((rng.random(SITES) < 0.7)[site], stress.round(), np.nan)
    frame = frame.join(values)
    # One site reported its strengths in MPa, one value is a code for "not measured", and two rows lost their site.
    in_mpa = frame["site"] == "S17"
    frame.loc[in_mpa, "su (kPa)"] = (frame.loc[in_mpa, "su (kPa)"] / 1000).round(4)
    frame.loc[40, "w (%)"] = -999
    frame.loc[[100, 300], "site"] = None
    return frame


if __name__ == "__main__":
    database().to_csv(Path(__file__).with_name("clay_database.csv"), index=False, lineterminator="\n")

"""Bundled example data."""

from importlib.resources import files

import numpy as np
import pandas as pd

from geosieve.models.gp.motor import motor as motor


def clay_site() -> pd.DataFrame:
    """Table 1 of Xiao & He: 17 samples from a clay site in the ISSMGE TC304 database (Ching & Phoon, 2012).

    The index runs from 1 to 17. `LI` is the liquidity index. The effective stress `sigma_v`, the preconsolidation
    stress `sigma_p` and the remoulded and intact strengths `su_re` and `su` are in kPa. The authors altered four
    values: `su` in rows 3 and 8, `sigma_p` in row 5 and `LI` in row 9.
    """
    with (files("geosieve") / "data/clay_site.csv").open() as file:
        return pd.read_csv(file, index_col="ID")


def clean_sites(count: int, *, seed: int = 0) -> pd.DataFrame:
    """Simulated sites with no errors: the stresses of `clay_site`, and values drawn from its log-linear fit.

    The column `site` numbers them from 0.
    """
    table = clay_site()
    stress, log_values = table.pop("sigma_v").to_numpy(), np.log(table.to_numpy())
    design = np.column_stack([np.ones(len(stress)), np.log(stress)])
    mean = design @ np.linalg.lstsq(design, log_values, rcond=None)[0]
    cholesky = np.linalg.cholesky(np.cov(log_values - mean, rowvar=False, bias=True))
    samples = mean + np.random.default_rng(seed).standard_normal((count, *log_values.shape)) @ cholesky.T
    sites = pd.DataFrame(np.exp(samples).reshape(-1, log_values.shape[1]), columns=table.columns)
    return sites.assign(sigma_v=np.tile(stress, count), site=np.repeat(np.arange(count), len(stress)))

"""Invented ground investigations."""

import numpy as np
import pandas as pd

W, LL, SU, N = "w (%)", "LL (%)", "su (kPa)", "SPT N"
# Each layer's base, description and typical water content, liquid limit, strength and blow count.
LAYERS = [
    (3.0, "Soft grey slightly sandy CLAY", 34, 48, 30, 5),
    (7.0, "Firm to stiff brown slightly gravelly CLAY. Gravel is fine to coarse.", 20, 38, 80, 16),
    (np.inf, "Very stiff dark grey sandy gravelly CLAY with cobbles", 13, 31, 190, 38),
]


def create_site(seed=0, hole_count=5, sample_count=10):
    """Return a clean site with a sample at every meter of every hole."""
    rng = np.random.default_rng(seed)
    records = []
    for hole_index in range(hole_count):
        hole_effect = rng.normal(0, 0.04)
        for depth in np.arange(sample_count) + 0.5:
            _, description, *typical = next(layer for layer in LAYERS if depth < layer[0])
            effect = hole_effect + rng.normal(0, 0.05)
            values = typical * np.exp(effect * np.array([1, 0.7, -1.5, -1]) + rng.normal(0, [0.06, 0.05, 0.14, 0.14]))
            records.append((f"BH{hole_index + 1}", depth, description, values[0].round(1), *values[1:].round()))
    return pd.DataFrame(records, columns=["hole", "depth (m)", "description", W, LL, SU, N])


def create_archive(site_count, **settings):
    sites = [create_site(seed, **settings).assign(site=f"S{seed}") for seed in range(site_count)]
    return pd.concat(sites, ignore_index=True)


def list_flags(result):
    return sorted(zip(result.outliers["row"], result.outliers["variable"], strict=True))


def get_estimates(result, name):
    return pd.DataFrame(getattr(result.cells, name), result.cell_probability.index, result.variables)


def format_ags(groups):
    """Return the text of an AGS4 file, from a frame for each group."""
    lines = []
    for name, frame in groups.items():
        records = [["GROUP", name], ["HEADING", *frame], *(["DATA", *row] for row in frame.fillna("").to_numpy())]
        lines += [",".join(f'"{field}"' for field in record) for record in records] + [""]
    return "\r\n".join(lines)


def create_ags_groups(site):
    """Return the log, the water contents and the SPTs of a site as AGS groups."""
    holes, tops = site["hole"].unique(), [0, *(layer[0] for layer in LAYERS[:-1])]
    layers = [
        (hole, top, min(base, 99), text) for hole in holes for top, (base, text, *_) in zip(tops, LAYERS, strict=True)
    ]
    return {
        "GEOL": pd.DataFrame(layers, columns=["LOCA_ID", "GEOL_TOP", "GEOL_BASE", "GEOL_DESC"]),
        "LNMC": site[["hole", "depth (m)", W]].set_axis(["LOCA_ID", "SAMP_TOP", "LNMC_MC"], axis=1),
        "ISPT": site[["hole", "depth (m)", N]].set_axis(["LOCA_ID", "ISPT_TOP", "ISPT_NVAL"], axis=1).astype(object),
    }

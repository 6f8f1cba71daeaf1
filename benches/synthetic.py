"""Synthetic tables of any size for the benchmarks, and writers for each format that geosieve reads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd

ROWS_PER_SITE, ROWS_PER_PART, ERROR_RATE = 15, 150_000, 0.03
SAMPLES = Path(__file__).parents[1] / "tests" / "readers" / "samples"
# The first variables of an AGS file go under these groups and headings.
AGS_HEADINGS = [
    ("LNMC", "LNMC_MC", "%"),
    ("LLPL", "LLPL_LL", "%"),
    ("TRIT", "TRIT_CU", "kPa"),
    ("LVAN", "LVAN_VNPK", "kPa"),
    ("CONG", "CONG_PCP", "kPa"),
]
GEF = Template("""#GEFID= 1, 1, 0
#COLUMN= $count
$columns#COLUMNSEPARATOR= ;
#FILEDATE= 2020, 1, 1
#REPORTCODE= GEF-CPT-Report, 1, 1, 2
#TESTID= C1
#XYID= 31000, 100000, 400000
#ZID= 31000, 1.0
#EOH=
""")
VOID = "-999999"


def table(rows: int, variables: int, empty: float, many_sites: bool) -> pd.DataFrame:
    """Correlated lognormal variables that follow depth, with errors, and with parameters that vary by site."""
    rng = np.random.default_rng([rows, variables])
    sizes = 5 + rng.negative_binomial(3, 3 / (ROWS_PER_SITE - 2), rows // 5 + 1) if many_sites else np.array([rows])
    sizes = sizes[: np.searchsorted(sizes.cumsum(), rows) + 1]
    site, shape = np.repeat(np.arange(len(sizes)), sizes)[:rows], (len(sizes), variables)
    depth = rng.uniform(1, 30, rows)
    depth = depth[np.lexsort([depth, site])]
    level = rng.uniform(3, 5, variables) + rng.normal(0, 0.35, shape)
    slope = rng.normal(rng.uniform(-0.01, 0.05, variables), 0.008, shape)
    noise = rng.standard_normal((rows, 3))[:, np.arange(variables) % 3] + rng.standard_normal((rows, variables))
    logs = level[site] + slope[site] * (depth[:, None] - 15) + 0.7 * noise * rng.lognormal(-2, 0.25, shape)[site]
    size = np.where(rng.random(logs.shape) < 0.8, rng.uniform(0.4, 1.1, logs.shape), np.log(10))
    logs += (rng.random(logs.shape) < ERROR_RATE) * rng.choice([-1, 1], logs.shape) * size
    values = np.where(rng.random(logs.shape) < empty, np.nan, np.exp(logs).round(3))
    frame = pd.DataFrame(values, columns=[f"test {number + 1}" for number in range(variables)])
    frame.insert(0, "depth", depth.round(2 if many_sites else 6))
    return frame.assign(site=site) if many_sites else frame


def write_ags(frame: pd.DataFrame, path: Path) -> None:
    """A sample for each row, in holes of 20."""
    samples = pd.DataFrame({"kind": "DATA", "hole": frame.index // 20, "top": frame["depth"], "ref": frame.index % 20})
    with path.open("w", encoding="utf-8", newline="") as file:
        for (group, heading, unit), name in zip(AGS_HEADINGS, frame.columns[1:], strict=False):
            file.write(f'"GROUP","{group}"\n"HEADING","LOCA_ID","SAMP_TOP","SAMP_REF","{heading}"\n')
            file.write(f'"UNIT","","m","","{unit}"\n"TYPE","ID","2DP","X","3DP"\n')
            samples.assign(value=frame[name]).to_csv(file, header=False, index=False, quoting=1)
            file.write("\n")


def write_gef(frame: pd.DataFrame, path: Path) -> None:
    """The length, and the first two variables as the cone resistance and the sleeve friction."""
    frame = frame.iloc[:, :3]
    kinds = zip(frame, ["m, length", "MPa, cone", "kPa, sleeve"], strict=False)
    columns = "".join(
        f"#COLUMNINFO= {n}, {kind}, {n}\n#COLUMNVOID= {n}, {VOID}\n" for n, (_, kind) in enumerate(kinds, 1)
    )
    readings = frame.to_csv(sep=";", na_rep=VOID, header=False, index=False)
    path.write_text(GEF.substitute(count=frame.shape[1], columns=columns) + readings, encoding="utf-8")


def write_xml(frame: pd.DataFrame, path: Path) -> None:
    """The tests' BRO sounding with the depth and the first two variables as its readings."""
    start, _, end = (SAMPLES / "cone.xml").read_text(encoding="utf-8").split("cptcommon:values>")
    readings = frame.reindex(columns=["depth", "test 1", "test 2"]).to_csv(
        na_rep=VOID, header=False, index=False, lineterminator=";"
    )
    path.write_text(f"{start}cptcommon:values>{readings}</cptcommon:values>{end}", encoding="utf-8")


def write_directory(frame: pd.DataFrame, path: Path) -> None:
    path.mkdir()
    for site, rows in frame.drop(columns="site").groupby(frame["site"]):
        rows.to_csv(path / f"{site}.csv", index=False)


def write_parts(frame: pd.DataFrame, path: Path) -> None:
    path.mkdir()
    for start in range(0, len(frame), ROWS_PER_PART):
        frame[start : start + ROWS_PER_PART].to_parquet(path / f"part-{start:09}.parquet", index=False)


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "ags": write_ags,
    "gef": write_gef,
    "xml": write_xml,
    "folder": write_directory,
    "parts": write_parts,
}

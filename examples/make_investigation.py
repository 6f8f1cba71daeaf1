"""Generates examples/riverside.ags: an invented ground investigation in AGS4, with five planted errors.

Eight boreholes pass through made ground, alluvium with a peat lens, and terrace gravel into London Clay, whose strength
increases with depth. The site, the laboratory and every value are invented.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SAMPLE_KEY = ("LOCA_ID::ID", "SAMP_TOP:m:2DP", "SAMP_REF::X", "SAMP_TYPE::PA", "SAMP_ID::ID")
SPECIMEN_KEY = (*SAMPLE_KEY, "SPEC_REF::X", "SPEC_DPTH:m:2DP")
# Each heading with its unit and type.
HEADINGS = {
    "PROJ": ("PROJ_ID::ID", "PROJ_NAME::X"),
    "TRAN": (
        *("TRAN_ISNO::X", "TRAN_DATE:yyyy-mm-dd:DT", "TRAN_PROD::X", "TRAN_STAT::X", "TRAN_AGS::X", "TRAN_RECV::X"),
        *("TRAN_DLIM::X", "TRAN_RCON::X"),
    ),
    "ABBR": ("ABBR_HDNG::X", "ABBR_CODE::X", "ABBR_DESC::X"),
    "TYPE": ("TYPE_TYPE::X", "TYPE_DESC::X"),
    "UNIT": ("UNIT_UNIT::X", "UNIT_DESC::X"),
    "LOCA": ("LOCA_ID::ID", "LOCA_NATE:m:2DP", "LOCA_NATN:m:2DP", "LOCA_GL:m:2DP", "LOCA_FDEP:m:2DP"),
    "GEOL": ("LOCA_ID::ID", "GEOL_TOP:m:2DP", "GEOL_BASE:m:2DP", "GEOL_DESC::X", "GEOL_GEOL::PA"),
    "SAMP": SAMPLE_KEY,
    "ISPT": ("LOCA_ID::ID", "ISPT_TOP:m:2DP", "ISPT_NVAL::0DP", "ISPT_REP::X"),
    "LNMC": (*SPECIMEN_KEY, "LNMC_MC:%:X"),
    "LLPL": (*SPECIMEN_KEY, "LLPL_LL:%:0DP", "LLPL_PL:%:XN", "LLPL_PI::0DP"),
    "TRIG": (*SPECIMEN_KEY, "TRIG_TYPE::PA"),
    "TRIT": (*SPECIMEN_KEY, "TRIT_TESN::X", "TRIT_DEVF:kPa:0DP", "TRIT_BDEN:Mg/m3:2DP", "TRIT_CU:kPa:0DP"),
    "GCHM": (*SPECIMEN_KEY, "GCHM_CODE::PA", "GCHM_METH::X", "GCHM_TTYP::PA", "GCHM_RESL::U", "GCHM_UNIT::PU"),
}
ABBREVIATIONS = {
    "GEOL_GEOL": {"MG": "Made Ground", "ALV": "Alluvium", "RTD": "River Terrace Deposits", "LC": "London Clay"},
    "SAMP_TYPE": {"U": "Undisturbed sample - open drive", "D": "Small disturbed sample"},
    "TRIG_TYPE": {"UU": "Unconsolidated quick undrained (single stage)"},
    "GCHM_CODE": {"PH": "pH"},
    "GCHM_TTYP": {"SOLID": "Solid"},
}
TYPES = {
    **{"ID": "Unique identifier", "X": "Text", "XN": "Text or number", "U": "Number", "DT": "Date"},
    **{"PA": "Abbreviation", "PU": "Unit", "0DP": "Whole number", "2DP": "Two decimal places"},
}
UNITS = {
    **{"m": "metre", "%": "percent", "kPa": "kilopascal", "Mg/m3": "megagram per cubic metre"},
    **{"pH": "pH", "yyyy-mm-dd": "date"},
}
DESCRIPTIONS = {
    "fill": "MADE GROUND: Firm brown sandy gravelly clay with fragments of brick and concrete.",
    "alluvium": "Soft grey mottled brown silty CLAY with occasional rootlets.",
    "peat": "Spongy dark brown pseudo-fibrous PEAT.",
    "gravel": "Dense orange brown very sandy subangular to rounded fine to coarse GRAVEL of flint.",
    "upper clay": "Stiff closely fissured greyish brown CLAY with rare selenite crystals.",
    "lower clay": "Very stiff fissured dark grey CLAY with occasional partings of fine sand.",
}
GEOLOGY = {"fill": "MG", "alluvium": "ALV", "peat": "ALV", "gravel": "RTD", "upper clay": "LC", "lower clay": "LC"}
HOLE_COUNT, FINAL_DEPTH = 8, 25.0

type Records = dict[str, list[list[object]]]


@dataclass(frozen=True)
class Specimen:
    """The true properties of the soil at one depth."""

    water_content: float
    liquid_limit: int
    plastic_limit: int
    strength: float


def draw_layers(rng: np.random.Generator, has_peat: bool) -> Iterator[tuple[float, float, str]]:
    """Yield the top, base and soil of each layer of one hole."""
    thicknesses = {"fill": rng.uniform(0.7, 1.4), "alluvium": rng.uniform(2.2, 3.2)}
    thicknesses |= {"peat": rng.uniform(1.0, 1.3)} if has_peat else {}
    thicknesses |= {"gravel": rng.uniform(2.4, 3.6), "upper clay": rng.uniform(5.0, 7.0)}
    boundaries = [0.0, *np.cumsum(list(thicknesses.values())).round(1).tolist(), FINAL_DEPTH]
    yield from zip(boundaries, boundaries[1:], [*thicknesses, "lower clay"], strict=False)


def draw_specimen(rng: np.random.Generator, soil: str, depth: float) -> Specimen:
    """Draw the properties of a cohesive soil or a peat."""
    water_content, liquid_limit, plastic_limit, strength = {
        "fill": (21, 42, 19, 55),
        "alluvium": (48, 62, 26, 20 + 2 * depth),
        "peat": (290, 380, 190, 14),
    }.get(soil, (30 - 0.22 * depth, 73, 26, 32 + 7.5 * depth))
    plasticity = rng.lognormal(0, 0.12 if soil == "alluvium" else 0.06)
    return Specimen(
        water_content * plasticity**0.7 * rng.lognormal(0, 0.05),
        round(liquid_limit * plasticity),
        round(plastic_limit * plasticity**0.6 * rng.lognormal(0, 0.04)),
        strength * rng.lognormal(0, 0.16),
    )


def add_tests(records: Records, rng: np.random.Generator, hole: str, index: int, depth: float, soil: str) -> None:
    """Add the results at one depth. Tube samples alternate with SPTs, and the gravel has only SPTs."""
    is_tube = soil not in ("gravel", "fill") and index % 2 == 1
    if soil == "gravel":
        blow_count = round(rng.lognormal(np.log(46), 0.25))
        refusal = [None, f"50/{rng.integers(15, 28) * 10}mm"]
        records["ISPT"].append([hole, depth, *(refusal if blow_count > 50 else [blow_count, f"N={blow_count}"])])
        return
    specimen, sample = draw_specimen(rng, soil, depth), [hole, depth, index + 1, "U" if is_tube else "D", None]
    key = [*sample, 1, depth + 0.1 * is_tube]
    records["SAMP"].append(sample)
    records["LNMC"].append([*key, f"{specimen.water_content:.0f}"])
    if is_tube:
        strength, water = round(specimen.strength), specimen.water_content / 100
        density = 2.72 * (1 + water) / (1 + 2.72 * water) * rng.lognormal(-0.015, 0.008)
        records["TRIG"].append([*key, "UU"])
        records["TRIT"].append([*key, 1, 2 * strength, density, strength])
    else:
        blow_count = round(specimen.strength / 5 * rng.lognormal(0, 0.08))
        records["ISPT"].append([hole, depth, blow_count, f"N={blow_count}"])
    if soil != "peat" and rng.random() < 0.45:
        limits = [specimen.liquid_limit, specimen.plastic_limit]
        records["LLPL"].append([*key, *limits, limits[0] - limits[1]])
    if index == 0:
        records["GCHM"].append([*key, "PH", "BS 1377-3", "SOLID", f"{rng.uniform(7, 8.5):.1f}", "pH"])


def generate_records(seed: int) -> Records:
    """Return the records of every group, free of errors."""
    rng = np.random.default_rng(seed)
    records: Records = defaultdict(list)
    records["PROJ"].append(["RIV01", "Riverside depot (invented)"])
    records["TRAN"].append([1, "2026-03-02", "Example Laboratory", "Draft", "4.1.1", "Example Consultants", "|", "+"])
    records["ABBR"] = [[heading, *entry] for heading, codes in ABBREVIATIONS.items() for entry in codes.items()]
    records["TYPE"], records["UNIT"] = [list(each) for each in TYPES.items()], [list(each) for each in UNITS.items()]
    for hole_index in range(HOLE_COUNT):
        hole = f"BH{hole_index + 1:02}"
        easting, northing = 1000 + 45 * (hole_index % 4), 2000 + 60 * (hole_index // 4)
        records["LOCA"].append([hole, easting, northing, rng.uniform(4.5, 5.8), FINAL_DEPTH])
        layers = list(draw_layers(rng, has_peat=hole_index in (2, 3, 6)))
        records["GEOL"] += [[hole, top, base, DESCRIPTIONS[soil], GEOLOGY[soil]] for top, base, soil in layers]
        depths = np.r_[0.5:8.5:1.0, 8.5:23.6:1.5] + rng.integers(0, 9) / 10 + rng.integers(-3, 4, 19) / 20
        for index, depth in enumerate(depths.round(2).tolist()):
            # A sample that would cross a boundary is not taken.
            for soil in (soil for top, base, soil in layers if top <= depth < base - 0.15):
                add_tests(records, rng, hole, index, depth, soil)
    return records


def plant_errors(records: Records) -> None:
    """Change five results, each in a way that real files show."""

    def find_record(group: str, hole: str, min_depth: float) -> list[object]:
        return next(each for each in records[group] if each[0] == hole and float(str(each[1])) >= min_depth)

    # A misplaced decimal point.
    record = find_record("LNMC", "BH02", 13)
    record[-1] = f"{float(str(record[-1])) / 10:.1f}"
    # A unit weight in kN/m³ under a heading in Mg/m³.
    record = find_record("TRIT", "BH05", 10)
    record[-2] = float(str(record[-2])) * 9.81
    # A liquid limit with a wrong first digit, from which the plasticity index was then calculated.
    record = find_record("LLPL", "BH07", 12)
    record[-3], record[-1] = int(str(record[-3])) + 100, int(str(record[-1])) + 100
    # A specimen that failed along a fissure.
    record = find_record("TRIT", "BH04", 18)
    record[-3], record[-1] = 54, 27
    # A blow count that lost its last digit.
    record = find_record("ISPT", "BH06", 17)
    blow_count = int(str(record[-2])) // 10
    record[-2:] = blow_count, f"N={blow_count}"


def write_ags(records: Records, path: Path) -> None:
    """Write the groups in the order of `HEADINGS`."""
    with path.open("w", encoding="ascii", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        for group, specifications in HEADINGS.items():
            names, units, types = zip(*(specification.split(":") for specification in specifications), strict=True)
            writer.writerows([["GROUP", group], ["HEADING", *names], ["UNIT", *units], ["TYPE", *types]])
            for record in records[group]:
                fields = zip(record, types, strict=True)
                writer.writerow(["DATA", *(f"{value:.2f}" if kind == "2DP" else value for value, kind in fields)])
            writer.writerow([])


if __name__ == "__main__":
    investigation = generate_records(seed=3)
    plant_errors(investigation)
    write_ags(investigation, Path(__file__).with_name("riverside.ags"))

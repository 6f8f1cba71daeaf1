"""Headers are recognised for what they are, and no more."""

import tomllib

import pytest

from geosieve.quantities import QUANTITIES, recognise
from geosieve.quantities.units import get_conversion_factor
from geosieve.quantities.vocabulary import DATA_DIRECTORY

HEADERS = {
    "water_content": [
        "w",
        "wn",
        "MC (%)",
        "w (%) ",
        "Natural moisture content, %",
        "Water content w [%]",
        "w%",
        "Su İçeriği (%)",
        "含水率w(%)",
    ],
    "liquid_limit": ["LL (%) ", "wL", "Liquid Limit, LL"],
    "liquidity_index": ["LI", "LI ", "I_L"],
    "effective_stress": [
        "sigma_v",
        "σ'v",
        "σ′v0 (kPa)",
        "s¢vo (kN/m2)",
        "sigma_v_eff_kPa",
        "Effective stress",
        "Ïƒ'v (kPa)",
    ],
    "total_stress": ["svo (kN/m2)"],
    "preconsolidation_stress": ["sigma_p", "s¢p (kN/m2)", "σ’p", "p'c"],
    "undrained_strength": ["su", "cu", "Su (vane)", "su,CK0UC (kN/m2)", "su(mob) (kN/m2)", "su / kPa", "SU_KPA"],
    "remoulded_strength": ["su_re", "su,r", "remolded su,VST (kN/m2)", "Remoulded shear strength"],
    "strength_ratio": ["su/s¢v0", "su,CIUC/s¢v0 ", "su(mob)/s¢v0 ", "cu / σ'v"],
    "bulk_density": ["Bulk density (Mg/m³)", "ρb"],
    "particle_density": ["rho_s"],
    "depth": [
        "Depth (m)",
        "depth_m",
        "Depth (m bgl)",
        "Tiefe [m]",
        "Derinlik_m",
        "取样深度（m）",
        "Głębokość [m]",
        "Глубина, м",
        "Tiefe / depth",
    ],
    "site": ["Site", "Site id", "site_name"],
    "hole": ["Borehole No.", "LOCA_ID", "BoreholeID", "Sondaj_No", "Borrhål"],
    "identifier": ["ID", "No.", "#", "Lab ref", "Unnamed: 0"],
    "easting": ["Easting (m)"],
    "elevation": ["Elevation", "Level (mOD)", "Depth (mOD)", "Diepte (m NAP)"],
    "stratum": ["USCS", "Zemin_Sinifi", "Bodenart"],
    "description": ["Soil description", "Descripción"],
}


@pytest.mark.parametrize(("name", "header"), [(name, header) for name in HEADERS for header in HEADERS[name]])
def test_known_headers(name, header):
    match = recognise(header)
    assert (match.quantity.name, match.certain) == (name, True)


@pytest.mark.parametrize(
    "header", [*"abcdexyzN", "foo", "E/Su", "Cu (mg/kg)", "w (m)", "su (log)", "w/LL", "", 3, None]
)
def test_ambiguous_header_is_not_certain(header):
    match = recognise(header)
    assert match is None or (not match.certain and match.quantity.role not in ("identifier", "coordinate"))


def test_every_spelling_matches_its_quantity():
    for quantity in QUANTITIES.values():
        for spelling in filter(None, [quantity.name, quantity.label, *quantity.spellings.split(",")]):
            assert recognise(spelling).quantity is quantity, spelling
        assert not quantity.unit or get_conversion_factor(quantity.unit, quantity.unit) == 1


@pytest.mark.parametrize(
    ("header", "unit", "written", "expected"),
    [
        ("su (MPa)", None, "MPa", 1000),
        ("qc (kN/m²)", None, "kN/m²", 0.001),
        ("su", "psf", "psf", 0.04788),
        ("dry density [kg m-3]", None, "kg m-3", 0.001),
        ("Depth (ft)", None, "ft", 0.3048),
        ("σ'v/Pa", None, "atm", 101.325),
        ("su / Pa", None, "Pa", 0.001),
        ("su", None, None, None),
        ("su", "stone", "stone", None),
    ],
)
def test_unit_and_factor(header, unit, written, expected):
    match = recognise(header, unit)
    assert (match.unit, match.factor) == (written, expected and pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("header", ["Cu (-)", "ID (-)", "E50_ref", "Depth (kPa)"])
def test_contradicting_unit_or_suffix_overrules_match(header):
    assert not recognise(header).certain


def test_every_translation_matches_its_quantity():
    translations = tomllib.loads((DATA_DIRECTORY / "translations.toml").read_text(encoding="utf-8"))
    for name, spellings in translations.items():
        for spelling in spellings.split(","):
            assert recognise(spelling.strip()).quantity.name == name, spelling

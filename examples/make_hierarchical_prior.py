"""Learn the parameters of method="hierarchical" from AGS files, and write them as a prior.

    python examples/make_hierarchical_prior.py --out python/geosieve/data/hierarchical_prior.json investigations/*.ags

Any other output file can be given to `detect` and `screen` as `prior=`.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from geosieve.methods.hierarchical_columns import ColumnModel, find_context_columns
from geosieve.methods.hierarchical_input import build_ground_cells
from geosieve.methods.prior import Prior
from geosieve.models.hierarchical.inputs import GroundInput
from geosieve.models.hierarchical.parameters import QuantityParameters
from geosieve.models.hierarchical.serialization import DEFAULT_CREDIT, format_parameters
from geosieve.models.hierarchical.training import TrainingSettings, train_parameters
from geosieve.preprocessing.columns import ColumnSelection, select_columns
from geosieve.preprocessing.data import PreprocessingPolicy
from geosieve.preprocessing.prepare import prepare_sample
from geosieve.readers.ags import AgsSource, read_ags_files
from geosieve.readers.text import read_text

MAX_FILE_BYTES = 2**30
# A quantity is learned if this many files have it, with this many values in all.
MIN_FILE_COUNT = 3
MIN_VALUE_COUNT = 40

# What a wrong unit does to a value: a fraction for a percentage; MPa, Pa, kg/cm² or tsf, ksf and psf for kPa; kPa, psi
# and GPa for MPa; and kg/m³, kN/m³ and pcf for Mg/m³.
PERCENT = (0.01,)
KILOPASCAL = (0.001, 1000.0, 0.01, 0.02089, 20.89)
MEGAPASCAL = (1000.0, 145.0, 0.001)
DENSITY = (1000.0, 9.81, 62.43)

# The quantities of one family inform each other. One that is calculated from others is in another family than they
# are, so that it cannot confirm them.
SOIL, ROCK, CORE, GRADING, CALCULATED, PLASTICITY, COMPACTION, SHEAR = range(8)
QUANTITIES = [
    QuantityParameters(name=name, family=family, offset=offset, maximum=maximum, unit_factors=unit_factors)
    for name, family, offset, maximum, unit_factors in [
        ("water_content", SOIL, 1.0, None, PERCENT),
        ("liquid_limit", SOIL, 0.0, None, PERCENT),
        ("plastic_limit", SOIL, 0.0, None, PERCENT),
        ("passing_425", SOIL, 8.0, 100.0, ()),
        ("fines_content", SOIL, 5.0, 100.0, ()),
        ("bulk_density", SOIL, 0.0, None, DENSITY),
        ("undrained_strength", SOIL, 10.0, None, KILOPASCAL),
        ("remoulded_strength", SOIL, 3.0, None, KILOPASCAL),
        ("penetrometer_strength", SOIL, 10.0, None, KILOPASCAL),
        ("spt_n", SOIL, 3.0, None, ()),
        ("spt_seating_blows", SOIL, 2.0, None, ()),
        ("sampler_blows", SOIL, 10.0, None, ()),
        ("cbr", SOIL, 0.5, None, ()),
        ("compressive_strength", ROCK, 2.0, None, MEGAPASCAL),
        ("point_load_index", ROCK, 0.2, None, MEGAPASCAL),
        ("tensile_strength", ROCK, 0.2, None, MEGAPASCAL),
        ("total_core_recovery", CORE, 15.0, 100.0, ()),
        ("solid_core_recovery", CORE, 15.0, 100.0, ()),
        ("rqd", CORE, 15.0, 100.0, ()),
        ("fracture_index", CORE, 2.0, None, ()),
        ("clay_content", GRADING, 5.0, 100.0, ()),
        ("silt_content", GRADING, 5.0, 100.0, ()),
        ("sand_content", GRADING, 5.0, 100.0, ()),
        ("gravel_content", GRADING, 5.0, 100.0, ()),
        ("dry_density", CALCULATED, 0.0, None, DENSITY),
        ("void_ratio", CALCULATED, 0.0, None, ()),
        ("saturation", CALCULATED, 20.0, None, PERCENT),
        ("plasticity_index", PLASTICITY, 5.0, None, PERCENT),
        ("particle_density", COMPACTION, 0.0, None, DENSITY),
        ("max_dry_density", COMPACTION, 0.0, None, DENSITY),
        ("optimum_water_content", COMPACTION, 0.0, None, PERCENT),
        ("friction_angle", SHEAR, 5.0, None, ()),
        ("cohesion", SHEAR, 5.0, None, ()),
        ("total_friction_angle", SHEAR, 5.0, None, ()),
        ("total_cohesion", SHEAR, 10.0, None, ()),
        ("residual_friction_angle", SHEAR, 5.0, None, ()),
        ("residual_cohesion", SHEAR, 5.0, None, ()),
    ]
]


def read_training_input(paths: Sequence[Path]) -> tuple[GroundInput, list[QuantityParameters]]:
    """Return the files' results, without the impossible ones, and the quantities that they have enough of."""
    sources = [AgsSource(str(path), path.name, read_text(path, MAX_FILE_BYTES).content) for path in paths]
    table = read_ags_files(sources, name="training files", path=None).table
    if table is None:
        raise SystemExit("None of the files has test results.")

    def has_enough_values(name: str) -> bool:
        sites = table.frame["site"][~np.isnan(table.get_numeric_column(name).values)]
        return len(sites) >= MIN_VALUE_COUNT and sites.nunique() >= MIN_FILE_COUNT

    quantities = [each for each in QUANTITIES if each.name in table.frame and has_enough_values(each.name)]
    names = [quantity.name for quantity in quantities]
    columns = select_columns(table, ColumnSelection(variables=names, trend="depth", site="site"))
    policy = PreprocessingPolicy(excludes_derived_cells=False, supports_censoring=True)
    data = prepare_sample(table, columns, policy, "linear")
    context = find_context_columns(table, table.frame.columns.tolist())
    column_models = [ColumnModel(quantity_index=index) for index in range(len(quantities))]
    return build_ground_cells(data, context, column_models, quantities).ground, quantities


def learn_prior(paths: Sequence[Path], settings: TrainingSettings) -> Prior:
    """Return the prior that these AGS files give."""
    parameters = train_parameters(*read_training_input(paths), settings)
    return Prior(source=f"{len(paths)} AGS files", hierarchical=format_parameters(parameters), credit=DEFAULT_CREDIT)


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=TrainingSettings().step_count)
    arguments = parser.parse_args()
    prior = learn_prior(sorted(arguments.files), TrainingSettings(step_count=arguments.steps))
    # Without indentation the file is a third of the size.
    arguments.out.write_text(json.dumps(json.loads(prior.to_json()), separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

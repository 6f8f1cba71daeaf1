"""The functions that rule tables can name. Each returns two sides that are equal when the relation holds exactly.

Both sides must be monotonic in every argument, so that their extremes over a box are at its corners. Arguments are in
the units of the vocabulary.
"""

from collections.abc import Callable, Mapping

import numpy as np

from geosieve.utils.array_types import FloatArray

type Sides = tuple[FloatArray, FloatArray]

# In Mg/m3: near the upper end for soils, so that the volume of voids is not understated.
_PARTICLE_DENSITY = 2.75
# In percent. A drier specimen may be of a rock whose particles are denser than that.
_MIN_SOIL_WATER_CONTENT = 7.0


def _compute_water_and_void_volumes(dry_density: FloatArray, water_content: FloatArray) -> Sides:
    """Return both volumes for a unit mass of solids. Their ratio is the degree of saturation."""
    water_volume = np.where(water_content >= _MIN_SOIL_WATER_CONTENT, water_content / 100, np.nan)
    return water_volume, 1 / dry_density - 1 / _PARTICLE_DENSITY


RELATIONS: Mapping[str, Callable[..., Sides]] = {
    "identity": lambda left, right: (left, right),
    "sum": lambda first, second, total: (first + second, total),
    "product": lambda first, second, product: (first * second, product),
    "interpolation": lambda fraction, value, start, end: (start + fraction * (end - start), value),
    "normalized_difference": lambda ratio, value, start, width: (start + ratio * width, value),
    "ratio_of_differences": lambda ratio, value, start, end, origin: (start + ratio * (end - origin), value),
    "dry_density": lambda dry, bulk, water_content: (dry * (1 + water_content / 100), bulk),
    "dry_saturation": _compute_water_and_void_volumes,
    "saturation": lambda bulk, water_content: _compute_water_and_void_volumes(
        bulk / (1 + water_content / 100), water_content
    ),
}

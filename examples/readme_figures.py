"""Draws the figures in docs/images from the invented investigation."""

from pathlib import Path

import geosieve

ROOT = Path(__file__).parents[1]

result = geosieve.detect(ROOT / "examples" / "riverside.ags")
figures = {
    "riverside": result.plot(variables=["water_content", "liquid_limit", "undrained_strength", "spt_n"]),
    "riverside_log": result.plot("logs", holes="BH04"),
}
for name, figure in figures.items():
    figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=110, metadata={"Software": None})

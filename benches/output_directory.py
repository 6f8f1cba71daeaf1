"""Compares the time and size of the output directory of AGS files with those of the paper's Table 1.

Usage: python benches/output_directory.py FILE.ags [FILE.ags ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import geosieve

TABLE_1 = Path(__file__).parents[1] / "examples" / "clay_site.csv"
REPEAT_COUNT = 3


def measure_output(path: Path) -> tuple[float, int]:
    """Return the least CPU time of `detect` and `save` in seconds, and the size of the report in bytes."""
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        for _ in range(REPEAT_COUNT):
            start = time.process_time()
            output_directory = geosieve.detect(path).save(directory)
            durations.append(time.process_time() - start)
        return min(durations), (output_directory / "report.html").stat().st_size


if __name__ == "__main__":
    measurements = {path.name: measure_output(path) for path in (TABLE_1, *map(Path, sys.argv[1:]))}
    for name, (duration, size) in measurements.items():
        ratio = duration / measurements[TABLE_1.name][0]
        print(f"{name}: {duration:.2f} s, {ratio:.1f} times Table 1; report {size / 1e6:.1f} MB")

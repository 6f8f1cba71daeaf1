"""Time and peak memory of every feature as the rows grow, through Python and through the command line.

    python benches/scaling.py                                  # everything, which takes hours
    python benches/scaling.py read-csv profile --variables 1 30 --empty 0.2 --interface python
    python benches/scaling.py screen screen-parts --rows 150000 1500000 --variables 5 --empty 0

A database has 15 rows a site on average, so the last line screens 10,000 and 100,000 sites. `profile` fits each
variable along depth, and `gp` fits the first on depth and all the others.

Each run has a process of its own. Through Python the time is that of the call, on a DataFrame unless the feature reads
files. A command's time includes starting Python and reading the file, and for `save` and the screenings, writing the
output directory. Memory is the peak of the whole process. In parentheses is the growth in time and in memory for ten
times the rows. With `--cpu` the time is CPU time, summed over the threads. Needs Linux.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from math import log10
from pathlib import Path
from typing import Any, NamedTuple

from geosieve import ConvergenceError, DataError, _core

# A call shorter than this is repeated, and its best time is taken.
MIN_TOTAL_SECONDS = 0.3


class Feature(NamedTuple):
    """`file_format` names a writer in `synthetic.py`, and `options` are given to `function`."""

    function: str
    file_format: str = "csv"
    options: tuple[tuple[str, str], ...] = ()


MAHALANOBIS = ("method", "mahalanobis")
FEATURES = {
    **{
        f"read-{file_format}": Feature("read", file_format)
        for file_format in ("csv", "xlsx", "parquet", "ags", "gef", "xml")
    },
    "mixture": Feature("detect"),
    "bus": Feature("detect", options=(MAHALANOBIS, ("sampler", "bus"))),
    "exact": Feature("detect", options=(MAHALANOBIS, ("sampler", "exact"))),
    "screen": Feature("screen"),
    "screen-exact": Feature("screen", options=(MAHALANOBIS,)),
    "screen-directory": Feature("screen", "folder"),
    "screen-parts": Feature("screen", "parts"),
    "profile": Feature("profile"),
    "gp": Feature("fit"),
    "save": Feature("save"),
}


def write_input(feature: Feature, rows: int, variables: int, empty: float, path: Path) -> None:
    import synthetic

    frame = synthetic.table(rows, variables, empty, many_sites=feature.function == "screen")
    synthetic.WRITERS[feature.file_format](frame, path)


def time_in_python(feature: Feature, path: Path, out: Path, uses_cpu_time: bool) -> tuple[float, int]:
    """Seconds, and the peak in kilobytes."""
    import pandas as pd
    from synthetic import ERROR_RATE

    import geosieve

    data = pd.read_csv(path) if feature.function != "read" and feature.file_format == "csv" else path
    result = geosieve.detect(data) if feature.function == "save" else None
    clock = time.process_time if uses_cpu_time else time.perf_counter
    if feature.function == "fit":
        gp, inputs = geosieve.RobustHetGP(expected_weight=ERROR_RATE), data.fillna(data.median())
        target = inputs.pop("test 1")
    times: list[float] = []
    while sum(times) < MIN_TOTAL_SECONDS or (len(times) == 1 and times[0] < 2):
        run_directory = out / str(len(times))
        options = dict(feature.options) | ({"out": run_directory} if feature.file_format == "parts" else {})
        start = clock()
        if result is not None:
            result.save(run_directory)
        elif feature.function == "read":
            geosieve.read(data)
        elif feature.function == "fit":
            gp.fit(inputs, target)
        else:
            len(getattr(geosieve, feature.function)(data, **options).outliers)
        times.append(clock() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def time_command(feature: Feature, path: Path, out: Path, uses_cpu_time: bool) -> tuple[float, int]:
    """Seconds, and the peak in kilobytes."""
    command = [
        sys.executable,
        "-m",
        "geosieve",
        "detect" if feature.function == "save" else feature.function,
        str(path),
    ]
    command += [f"--{name}={value}" for name, value in feature.options]
    command += ["--out", str(out)] if feature.function in ("save", "screen") else []
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise DataError(message.strip().splitlines()[-1] if message else f"ended with status {status}")
    return usage.ru_utime + usage.ru_stime if uses_cpu_time else time.perf_counter() - start, usage.ru_maxrss


def run_in_subprocess(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run `job` in a new process. A command's peak memory starts from its parent's, so this one must stay small."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(job, *arguments).result()


def report_series(
    name: str, interface: str, variables: int, empty: float, arguments: argparse.Namespace, inputs: Path
) -> None:
    """Print a line with an entry for each number of rows, until the next would take longer than the limit."""
    feature, previous_step = FEATURES[name], None
    print(f"{name}, {interface}, {variables} variables, {empty:.0%} empty:", end="", flush=True)
    for rows in sorted(arguments.rows):
        if (
            previous_step
            and previous_step.growth ** log10(rows / previous_step.rows) * previous_step.seconds > arguments.limit
        ):
            break
        path = (
            inputs
            / f"{'sites' if feature.function == 'screen' else 'site'}-{rows}-{variables}-{empty}.{feature.file_format}"
        )
        if not path.exists():
            run_in_subprocess(
                write_input,
                feature,
                rows,
                variables,
                empty,
                temporary_path := path.with_name(f"partial-{os.getpid()}-{path.name}"),
            )
            temporary_path.rename(path)
        try:
            with tempfile.TemporaryDirectory() as out:
                job_arguments = feature, path, Path(out), arguments.cpu
                seconds, peak = (
                    run_in_subprocess(time_in_python, *job_arguments)
                    if interface == "python"
                    else time_command(*job_arguments)
                )
        except (DataError, ConvergenceError) as error:
            print(f"\n  {rows:>9,} rows  refused: {error}", end="", flush=True)
            continue
        print(f"\n  {rows:>9,} rows {seconds:9.4f} s {peak / 1024:6.0f} MiB", end="", flush=True)
        growth = 1.0
        if previous_step:
            steps = log10(rows / previous_step.rows)
            growth = (seconds / previous_step.seconds) ** (1 / steps)
            print(f"  ({growth:.1f}, {(peak / previous_step.peak) ** (1 / steps):.1f})", end="", flush=True)
        previous_step = Step(rows, seconds, peak, min(max(2 * growth, 3), 10))
    print()


class Step(NamedTuple):
    """A run, and the `growth` in time that is expected of ten times its rows."""

    rows: int
    seconds: float
    peak: int
    growth: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"any of {', '.join(FEATURES)}")
    parser.add_argument("--interface", nargs="+", choices=["python", "command"], default=["python", "command"])
    parser.add_argument("--rows", type=int, nargs="+", default=[10**power for power in range(1, 7)])
    parser.add_argument("--variables", type=int, nargs="+", default=[1, 5, 30])
    parser.add_argument("--empty", type=float, nargs="+", default=[0.0, 0.2], help="the fraction of empty cells")
    parser.add_argument("--limit", type=float, default=300, help="skip a run that would take more seconds than this")
    parser.add_argument("--cpu", action="store_true", help="give processor time instead of elapsed time")
    parser.add_argument("--inputs", type=Path, help="keep the generated files in this directory, for the next time")
    arguments = parser.parse_args()
    if unknown := set(arguments.features) - set(FEATURES):
        parser.error(f"there is no feature {min(unknown)!r}")
    if _core.DEBUG_BUILD:
        sys.exit("This is a debug build. Build with --release to time it.")
    multiprocessing.set_forkserver_preload(["geosieve.api"])
    with tempfile.TemporaryDirectory() as scratch:
        (inputs := arguments.inputs or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name, interface, variables, empty in product(
            arguments.features or FEATURES, arguments.interface, arguments.variables, arguments.empty
        ):
            if interface == "python" or FEATURES[name].function not in ("read", "fit"):
                report_series(name, interface, variables, empty, arguments, inputs)


if __name__ == "__main__":
    main()

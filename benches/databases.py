"""Benchmarks of screening a database.

    python benches/databases.py postgres --measurements 1000000 10000000
    python benches/databases.py rerun --sites 10000
    python benches/databases.py duplicates AGS_DIRECTORY
    python benches/databases.py ags AGS_DIRECTORY --peer-python PYTHON_WITH_LATERITE

`postgres` starts a throwaway server, fills it with a long table, and reports the time and peak memory of the command.
`rerun` compares a first run with a rerun under its prior after 1% of the sites change, and that with a fresh run.
`duplicates` adds renamed, reordered and altered copies of five AGS4 files to a directory, and checks the findings.
`ags` compares screening the AGS4 files that laterite can read with laterite only loading them. Needs Linux.
"""

import argparse
import csv
import io
import itertools
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import geosieve

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from postgres_server import find_binary_directory, run_server

UNITS = {"w": "%", "LL": "%", "PL": "%", "sigma_p": "kPa", "su": "kPa"}
SAMPLES_PER_SITE = 20
SITES_PER_CHUNK = 2000
ALTERED_HEADINGS = ("LNMC_MC", "LLPL_LL", "ISPT_NVAL")
LOAD_WITH_LATERITE = """
import laterite, pathlib, sys, time

def load(path, as_pandas=False):
    file = laterite.read(path)
    return [file[group].to_pandas() if as_pandas else file[group] for group in file.groups]

readable = []
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        load(path, True)
    except Exception:
        continue
    readable.append(path)
print(*(path.name for path in readable), sep="/", flush=True)
for backend in sys.stdin:
    start = time.perf_counter(), time.process_time()
    for path in readable:
        load(path, "pandas" in backend)
    print(time.perf_counter() - start[0], time.process_time() - start[1], flush=True)
"""


def simulate_sites(first_site: int, site_count: int) -> pd.DataFrame:
    """Return clay sites in wide format, with errors in 1% of the values."""
    rng = np.random.default_rng(first_site)
    sites = np.repeat(np.arange(site_count), SAMPLES_PER_SITE)
    depth = rng.uniform(1, 25, len(sites)).round(2)
    logs = np.log([60, 70, 25, 80, 20]) + np.outer(depth, [-0.005, 0, 0, 0.04, 0.04])
    logs += rng.normal(0, 0.1, (site_count, len(UNITS)))[sites]
    logs += rng.normal(0, 0.05, (len(sites), 1)) + rng.normal(0, 0.05, logs.shape)
    logs += (rng.random(logs.shape) < 0.01) * rng.choice(np.log([0.1, 0.5, 2, 10]), logs.shape)
    samples = np.arange(len(sites)) % SAMPLES_PER_SITE
    keys = {"site": "S" + pd.Series(sites + first_site).astype(str), "sample": samples + 1, "depth": depth}
    return pd.DataFrame(keys | dict(zip(UNITS, np.exp(logs).round(1).T, strict=True)))


def fill_table(url: str, measurement_count: int) -> None:
    """Replace the table `results` with long records, in which a tenth of the strengths are in MPa."""
    import psycopg

    site_count = measurement_count // (SAMPLES_PER_SITE * len(UNITS))
    with psycopg.connect(url.replace("+psycopg", "")) as connection:
        connection.execute("DROP TABLE IF EXISTS results")
        columns = "site text, sample int, depth float8, parameter text, value float8, unit text"
        connection.execute(f"CREATE UNLOGGED TABLE results (id bigserial, {columns})")
        with connection.cursor().copy(
            "COPY results (site, sample, depth, parameter, value, unit) FROM STDIN CSV"
        ) as copy:
            for first_site in range(0, site_count, SITES_PER_CHUNK):
                wide = simulate_sites(first_site, min(SITES_PER_CHUNK, site_count - first_site))
                long = wide.melt(["site", "sample", "depth"], var_name="parameter")
                long["unit"] = long["parameter"].map(UNITS)
                in_megapascals = long["parameter"].eq("su") & (long.index % 10 == 0)
                long.loc[in_megapascals, "value"] /= 1000
                long.loc[in_megapascals, "unit"] = "MPa"
                copy.write(long.to_csv(index=False, header=False, float_format="%.6g"))


def time_command(*arguments: object) -> tuple[float, float, float]:
    """Return the elapsed seconds, the CPU seconds and the peak memory in MB of a geosieve command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "geosieve", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(message)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def benchmark_postgres(arguments: argparse.Namespace, directory: Path) -> None:
    with run_server(find_binary_directory()) as url:
        for count in arguments.measurements:
            # A command's peak memory starts from its parent's, so the table is filled by another process.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(fill_table, url, count).result()
            elapsed, cpu, peak = time_command("screen", url, "--out", directory / str(count))
            print(f"{count:>12,} measurements {elapsed:7.1f} s elapsed {cpu:7.1f} s CPU {peak:6.0f} MB", flush=True)


def benchmark_rerun(arguments: argparse.Namespace, directory: Path) -> None:
    frame = simulate_sites(0, arguments.sites)
    changed_frame = frame.copy()
    changed_frame.loc[:: 100 * SAMPLES_PER_SITE, "su"] *= 10
    geosieve.screen(frame[:200], out=directory / "warm-up")
    seconds: dict[str, list[float]] = defaultdict(list)

    def time_screening(label: str, data: pd.DataFrame, **options: object) -> geosieve.Result:
        start = time.perf_counter()
        result = geosieve.screen(data, **options)
        seconds[label].append(time.perf_counter() - start)
        return result

    for repeat in range(arguments.repeats):
        out, copy = directory / f"out-{repeat}", directory / f"copy-{repeat}"
        first = time_screening("first run", frame, out=out)
        shutil.copytree(out, copy)
        rerun = time_screening("rerun", changed_frame, out=out, prior=out / "prior.json")
        time_screening("rerun with previous", changed_frame, out=copy, prior=copy / "prior.json", previous=copy)
    fresh = geosieve.screen(changed_frame, prior=first.prior)
    pd.testing.assert_frame_equal(rerun.outliers, fresh.outliers, check_exact=True)
    print(f"The rerun equals a fresh run. Median of {arguments.repeats}:")
    for label, runs in seconds.items():
        ratio = statistics.median(runs) / statistics.median(seconds["first run"])
        print(f"{label:<20} {statistics.median(runs):6.2f} s, {ratio:.2f} of the first run")


def write_altered_copy(source: Path, target: Path, rng: np.random.Generator) -> list[str]:
    """Shuffle the records of each group and alter a few values. Return the sources of the altered values."""
    lines = list(csv.reader(io.StringIO(source.read_text(encoding="utf-8-sig", errors="replace"))))
    rows: list[list[str]] = []
    headings: list[str] = []
    altered = []
    for is_data, run in itertools.groupby(lines, lambda line: line[:1] == ["DATA"]):
        records = list(run)
        if not is_data:
            headings = next((line for line in records if line[:1] == ["HEADING"]), headings)
        else:
            records = [records[index] for index in rng.permutation(len(records))]
            for column in (index for index, heading in enumerate(headings) if heading in ALTERED_HEADINGS):
                numbers = (index for index, record in enumerate(records) if record[column].replace(".", "").isdigit())
                if (index := next(numbers, None)) is not None:
                    records[index][column] = f"{float(records[index][column]) + 3:g}"
                    altered.append(f"{target.name}, line {len(rows) + index + 1} ({headings[column]})")
        rows += [[field.replace("\n", " ") for field in record] for record in records]
    with target.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return altered


def benchmark_duplicates(arguments: argparse.Namespace, directory: Path) -> None:
    rng, archive = np.random.default_rng(arguments.seed), Path(shutil.copytree(arguments.directory, directory / "ags"))
    paths = [path for path in sorted(archive.iterdir()) if b'"LNMC_MC"' in path.read_bytes()]
    expected = {}
    for number, index in enumerate(rng.choice(len(paths), arguments.copies, replace=False)):
        copy = archive / f"resubmitted-{number}.ags"
        expected[paths[index].name, copy.name] = write_altered_copy(paths[index], copy, rng)
    reasons = geosieve.screen(archive).findings.query("kind == 'duplicate'")["reason"].tolist()
    for (original, copy_name), sources in expected.items():
        reason = next((reason for reason in reasons if original in reason and copy_name in reason), None)
        listed_count = sum(source in (reason or "") for source in sources)
        print(
            f"{original}: {'reported' if reason else 'MISSED'}, {listed_count} of {len(sources)} altered values listed"
        )
        if reason:
            reasons.remove(reason)
    print(f"{len(reasons)} other pairs were reported.", *reasons, sep="\n")


def benchmark_ags(arguments: argparse.Namespace, directory: Path) -> None:
    command = [arguments.peer_python, "-I", "-c", LOAD_WITH_LATERITE, arguments.directory]
    seconds: dict[str, list[list[float]]] = defaultdict(list)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as peer:
        assert peer.stdin is not None and peer.stdout is not None
        names = peer.stdout.readline().strip().split("/")
        for name in names:
            shutil.copy(arguments.directory / name, directory)
        geosieve.screen(directory)
        for _ in range(arguments.repeats):
            for label in ("laterite, polars", "laterite, pandas"):
                print(label, file=peer.stdin)
                seconds[label].append([float(text) for text in peer.stdout.readline().split()])
            for label, thread_count in (("geosieve, 2 threads", 2), ("geosieve, 1 thread", 1)):
                start = time.perf_counter(), time.process_time()
                len(geosieve.screen(directory, threads=thread_count).outliers)
                seconds[label].append([time.perf_counter() - start[0], time.process_time() - start[1]])
    print(f"{len(names)} files, median of {arguments.repeats}:")
    for label, runs in seconds.items():
        elapsed, cpu = map(statistics.median, zip(*runs, strict=True))
        print(f"{label:<20} {elapsed:6.2f} s elapsed {cpu:6.2f} s CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    postgres, rerun, duplicates, ags = map(commands.add_parser, ("postgres", "rerun", "duplicates", "ags"))
    postgres.add_argument("--measurements", type=int, nargs="+", default=[100_000, 1_000_000])
    postgres.set_defaults(benchmark=benchmark_postgres)
    rerun.add_argument("--sites", type=int, default=10_000)
    rerun.add_argument("--repeats", type=int, default=5)
    rerun.set_defaults(benchmark=benchmark_rerun)
    duplicates.add_argument("directory", type=Path)
    duplicates.add_argument("--copies", type=int, default=5)
    duplicates.add_argument("--seed", type=int, default=0)
    duplicates.set_defaults(benchmark=benchmark_duplicates)
    ags.add_argument("directory", type=Path)
    ags.add_argument("--peer-python", default=sys.executable)
    ags.add_argument("--repeats", type=int, default=5)
    ags.set_defaults(benchmark=benchmark_ags)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        arguments.benchmark(arguments, Path(directory))


if __name__ == "__main__":
    main()

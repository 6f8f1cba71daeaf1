"""Speed, growth and coverage of the AGS reader.

    python benches/ags.py speed DIRECTORY [--peer-python PATH]
    python benches/ags.py growth
    python benches/ags.py coverage DIRECTORY

`speed` compares with laterite on the AGS4 files. `--peer-python` names an interpreter that has laterite, if this one
does not. `coverage` counts the numeric results with the standard library's CSV parser, independently of geosieve.
"""

import argparse
import csv
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import geosieve
from geosieve.readers import load_table
from geosieve.readers.ags import AgsSource, read_ags_files
from geosieve.readers.limits import MAX_OTHER_FILE_BYTES
from geosieve.readers.text import read_text
from geosieve.utils.cell_status import CellStatus

REPEAT_COUNT = 5
PEER_PROGRAM = f"""
import sys, time, laterite
def load_files():
    start = time.perf_counter()
    for path in sys.argv[1:]:
        file = laterite.read(path)
        frames = [file[group] for group in file.groups]
    return time.perf_counter() - start
print(min(load_files() for _ in range({REPEAT_COUNT})))
"""
# Metadata, logs, drilling records, monitoring and chemistry.
OTHER_GROUP = re.compile(
    "ABBR|CODE|DICT|FILE|PROJ|TRAN|TYPE|UNIT|STND|CHOC|LBS.|HOLE|LOCA|GEOL|DETL|DLOG|DREM|TREM|WETH|BKFL|CDIA|CHIS"
    "|DOBS|FLSH|HD..|HORN|PTIM|WADD|WST.|DCPG|DPRG|MON.|PIPE|POBS|PREF|PROF|CHEM|CNMT|ERES|GCHM|ICCT|IPID|ORGC"
)
# Keys, depths, times, and the dimensions and settings of a test.
OTHER_HEADING = re.compile(
    r"SAMP_(?!UBLO).*|SPEC_.*|GEOL_.*|.*_(ID|REF|TREF|TESN|INCN|SEQ|LNO|STG|SET|NUMB|TYPE|REM|REP|LAB|CRED|PREP|MOLD|HAM"
    r"|TOP|BASE|BOT|MID|FROM|TO|DPT.|CAS|WAT|WTXT|WDEP|TIME|TEMP|.?DIA.?|.?LEN|HIGT|HGT|PWID|INC|DIS[PR]|REVS|SURC)"
)
NUMBER = re.compile(r"[<>]?-?\d*\.?\d+([eE][-+]?\d+)?")


def measure_best_time(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def read_each_file(paths: list[Path]) -> None:
    for path in paths:
        with suppress(geosieve.DataError):
            geosieve.read(path)


def read_all_files(paths: list[Path]) -> None:
    sources = [AgsSource(path.name, path.name, read_text(path, MAX_OTHER_FILE_BYTES).content) for path in paths]
    read_ags_files(sources, name="directory", path=None)


def compare_speed(directory: Path, peer_python: str) -> None:
    paths = [path for path in sorted(directory.iterdir()) if b'"GROUP"' in path.read_bytes()[:200]]
    peer_time = float(subprocess.check_output([peer_python, "-c", PEER_PROGRAM, *paths]))
    print(f"{len(paths)} AGS4 files, {sum(path.stat().st_size for path in paths) / 1e6:.1f} MB")
    print(f"laterite, into polars DataFrames: {peer_time:.3f} s")
    own_times = {
        "geosieve.read, file by file": measure_best_time(lambda: read_each_file(paths)),
        "geosieve, all files in one call": measure_best_time(lambda: read_all_files(paths)),
    }
    for label, own_time in own_times.items():
        print(f"{label}: {own_time:.3f} s, {peer_time / own_time:.1f} times as fast")


def measure_growth() -> None:
    """Read invented files of increasing size, so that the process's peak memory is that of the latest."""
    heading = '"GROUP","LNMC"\n"HEADING","LOCA_ID","SAMP_TOP","SAMP_REF","SAMP_TYPE","SPEC_REF","LNMC_MC","LNMC_METH"\n'
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.ags")
        for record_count in (30_000, 300_000, 2_400_000):
            with path.open("w") as file:
                file.write(heading)
                file.writelines(
                    f'"DATA","BH{index // 200}","{index % 200 / 4:.2f}","{index}","D","1","{15 + index % 30}",'
                    '"BS 1377 : Part 2 : 1990 : 3.2"\n'
                    for index in range(record_count)
                )
            start = time.perf_counter()
            geosieve.read(path)
            duration, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            print(f"{path.stat().st_size / 1e6:.0f} MB, {record_count:,} results: {duration:.2f} s, peak {peak:.0f} MB")


def iterate_results(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the group and heading of each numeric result."""
    group, headings = "", []
    for line in path.read_text("latin-1").lstrip("ï»¿").split("\n"):
        fields = next(csv.reader([line])) or [""]
        if (fields[0] == "GROUP" and len(fields) == 2) or fields[0].startswith("**"):
            group, headings = fields[-1].lstrip("*?"), []
        elif (not headings and fields[0] == "HEADING") or fields[0].startswith("*"):
            headings += [name.lstrip("*?") for name in fields if name]
        elif len(fields) == len(headings) and not OTHER_GROUP.fullmatch(group):
            for heading, text in zip(headings, fields, strict=True):
                is_result = heading in ("CBRT_TOP", "CBRT_BASE", "CBRT_BOT") or not OTHER_HEADING.fullmatch(heading)
                if is_result and NUMBER.fullmatch(text):
                    yield group, heading


def measure_coverage(directory: Path) -> None:
    expected_counts, read_counts = Counter[str](), Counter[str]()
    for path in sorted(directory.iterdir()):
        counts = Counter(iterate_results(path))
        for group in {group for group, _ in counts}:
            columns = {}
            with suppress(geosieve.DataError):
                columns = dict(load_table(path, sheet=group).provenance.parsed_columns)
            for heading, count in ((heading, count) for (own, heading), count in counts.items() if own == group):
                expected_counts[heading] += count
                if heading in columns:
                    read_counts[heading] += min(count, int((columns[heading].status != CellStatus.MISSING).sum()))
    share = read_counts.total() / expected_counts.total()
    print(f"{read_counts.total():,} of {expected_counts.total():,} numeric results are read: {share:.1%}")
    print("Most often unread:", (expected_counts - read_counts).most_common(12))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["speed", "growth", "coverage"])
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    if arguments.job == "growth":
        measure_growth()
    elif arguments.directory is None:
        parser.error(f"{arguments.job} needs a directory of AGS files")
    elif arguments.job == "speed":
        compare_speed(arguments.directory, arguments.peer_python)
    else:
        measure_coverage(arguments.directory)


if __name__ == "__main__":
    main()

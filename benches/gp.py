"""Speed of `RobustHetGP` on one core: side by side with GPyTorch, and against the number of points.

    python benches/gp.py peer PYTHON [--points 1000 10000] [--inputs 1] [--seeds 1]
    python benches/gp.py scale [--points 10000 100000 1000000] [--inputs 1] [--rough]

PYTHON is the interpreter of an environment that has GPyTorch. The data are Cowley's motor. Each further input adds a
wave of its own to the mean, and `--rough` adds a random walk, which makes the curve as detailed as the data.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from geosieve import RobustHetGP, _core
from geosieve.models.gp.motor import motor
from geosieve.utils.array_types import FloatArray

HELD_OUT_COUNT = 10_000


def generate_data(n: int, inputs: int, seed: int) -> tuple[FloatArray, FloatArray]:
    data = motor(n, seed=seed)
    others = np.random.default_rng([seed, 1]).random((n, inputs - 1))
    return np.column_stack([data.current, others]), data.power + np.cos(3 * others).sum(axis=1)


def time_fit(x: FloatArray, y: FloatArray, repeats: int) -> tuple[RobustHetGP, float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model = RobustHetGP().fit(x, y)
        times.append(time.perf_counter() - start)
    return model, float(np.median(times))


def compare_with_peer(python: str, n: int, inputs: int, seed: int) -> None:
    (x, y), (new_x, new_y) = generate_data(n, inputs, seed), generate_data(HELD_OUT_COUNT, inputs, 1000 + seed)
    model, seconds = time_fit(x, y, repeats=5)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.npz"
        np.savez(path, x=x, y=y, new_x=new_x, new_y=new_y)
        command = [python, Path(__file__).with_name("gp_peer.py"), path]
        one_core = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=one_core).stdout)
    print(
        f"n = {n:,}, seed {seed}: geosieve {seconds:.4f} s, held-out log density "
        f"{model.log_density(new_x, new_y).mean():.4f}; GPyTorch {peer['version']} {peer['seconds']:.2f} s, "
        f"{peer['density']:.4f} ({peer['steps']} steps of {peer['rate']}; {peer['best_density']:.4f} at best); "
        f"{peer['seconds'] / seconds:.0f} times"
    )


def measure_scaling(n: int, inputs: int, rough: bool) -> None:
    x, y = generate_data(n, inputs, 0)
    if rough:
        y = y + np.cumsum(np.random.default_rng(1).normal(0, 0.05, n))
    model, seconds = time_fit(x, y, repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"n = {n:,}: {seconds:.2f} s, {model.n_iter_} iterations, converged {model.converged_}, peak {peak:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(dest="job", required=True)
    peer, sizes = jobs.add_parser("peer"), jobs.add_parser("scale")
    peer.add_argument("python")
    peer.add_argument("--seeds", type=int, default=1)
    sizes.add_argument("--rough", action="store_true")
    for job, points in ((peer, [1000, 10_000]), (sizes, [10_000, 100_000, 1_000_000])):
        job.add_argument("--points", type=int, nargs="+", default=points)
        job.add_argument("--inputs", type=int, default=1)
    arguments = parser.parse_args()
    if _core.DEBUG_BUILD:
        sys.exit("This is a debug build. Build with --release to time it.")
    time_fit(*generate_data(200, arguments.inputs, 0), repeats=1)
    with threadpool_limits(1):
        for n in sorted(arguments.points):
            if arguments.job == "scale":
                measure_scaling(n, arguments.inputs, arguments.rough)
            else:
                for seed in range(arguments.seeds):
                    compare_with_peer(arguments.python, n, arguments.inputs, seed)


if __name__ == "__main__":
    main()

"""Generated data after Cowley's electric motor, for examples, tests and benchmarks."""

from typing import NamedTuple

import numpy as np

from geosieve.utils.array_types import BoolArray, FloatArray


class Motor(NamedTuple):
    """Readings, and the truth behind them."""

    current: FloatArray  # (n, 1)
    power: FloatArray
    mean: FloatArray
    noise: FloatArray  # A standard deviation.
    outlier: BoolArray


def motor(n: int = 1000, *, seed: int = 0, skewed: bool = False) -> Motor:
    """Power against current, with noise that fades as the current rises and one spike in 200 near a current of 0.4.

    `skewed` draws the noise from a log-normal of the same mean and variance, and changes nothing else.
    """
    generator = np.random.default_rng(seed)
    current, draws = np.sort(generator.random(n)), generator.normal(size=n)
    if skewed:
        draws = np.expm1(draws - 0.5) / np.sqrt(np.e - 1)
    mean = 2 * current + np.sin(2 * np.pi * current)
    noise = 0.3 / np.exp(1.8 * current)
    spike_indices = generator.permutation(np.flatnonzero((current > 0.35) & (current < 0.45)))[: n // 200]
    power = mean + noise * draws
    power[spike_indices] += np.copysign(
        1.5 + 1.5 * generator.random(len(spike_indices)), generator.normal(size=len(spike_indices))
    )
    return Motor(current[:, None], power, mean, noise, np.isin(np.arange(n), spike_indices))

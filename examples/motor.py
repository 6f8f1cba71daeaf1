"""The three experiments of Cowley's "Mixture-model likelihoods for outlier detection" (2022), on generated data.

python examples/motor.py [FIGURE]
"""

import sys
import warnings

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from geosieve import RobustHetGP
from geosieve.models.gp.motor import Motor, motor


def run_experiment(title: str, data: Motor, model: RobustHetGP, curve_axes: Axes, noise_axes: Axes) -> PathCollection:
    """Fit, print the findings, and plot the curve and the noise."""
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        model.fit(data.current, data.power)
    mean, noise = model.predict(data.current), model.predict_noise(data.current)
    probability = model.outlier_probability(data.current, data.power)
    flagged = probability > 0.5
    print(
        f"{title}: weight {model.outlier_weight_:.4f}, {flagged[data.outlier].sum()} of {data.outlier.sum()} spikes "
        f"found, {flagged[~data.outlier].sum()} other flags, "
        f"RMSE of the log noise {np.sqrt(np.mean(np.log(noise / data.noise) ** 2)):.3f}"
    )
    for warning in caught_warnings:
        print(f"  {warning.category.__name__}: {warning.message}")

    x = data.current[:, 0]
    curve_axes.fill_between(x, mean - 1.96 * noise, mean + 1.96 * noise, color="0.85", label="95% noise band")
    points = curve_axes.scatter(x, data.power, s=8, c=probability, vmin=0, vmax=1, cmap="coolwarm")
    curve_axes.scatter(
        x[flagged], data.power[flagged], s=60, facecolors="none", edgecolors="firebrick", label="flagged"
    )
    curve_axes.plot(x, mean, color="black", label="mean")
    curve_axes.set(title=f"{title}\nw = {model.outlier_weight_:.4f}")
    noise_axes.plot(x, data.noise, "--", color="0.4", label="true")
    noise_axes.plot(x, noise, color="black", label="learned")
    noise_axes.set(xlabel="current")
    return points


def main(path: str = "motor.png") -> None:
    figure = Figure(figsize=(14, 7), layout="constrained")
    axes = figure.subplots(2, 3, sharex=True, sharey="row", height_ratios=[2, 1])
    run_experiment("Without the mixture", motor(), RobustHetGP(mixture=False), *axes[:, 0])
    run_experiment("With the mixture", motor(), RobustHetGP(), *axes[:, 1])
    points = run_experiment("Skewed noise", motor(skewed=True), RobustHetGP(), *axes[:, 2])
    figure.colorbar(points, ax=axes[0], label="outlier probability")
    for row, label in zip(axes, ("power", "standard deviation of the noise"), strict=True):
        row[0].set(ylabel=label)
        row[0].legend()
    figure.savefig(path, dpi=120)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])

"""Cowley's model in GPyTorch. `benches/gp.py` runs this in an environment that has it, and reads the JSON it prints.

The likelihood and the standardization are the same as geosieve's. There are 20 inducing points for each input, natural
gradients for the variational distribution, and Adam for the rest. The time reported favors the peer: it stops at
the first check that comes within 0.001 of its best held-out density, and leaves out imports, set-up and the checks.
"""

import json
import math
import sys
import time

import gpytorch
import numpy as np
import torch
from gpytorch import variational

BATCH_SHAPE = torch.Size([2])
MAX_STEPS, CHECK_INTERVAL, DENSITY_TOLERANCE = 300, 10, 0.001


class Latents(gpytorch.models.ApproximateGP):
    """f and g, as a batch of two."""

    def __init__(self, points: torch.Tensor) -> None:
        distribution = variational.NaturalVariationalDistribution(len(points), batch_shape=BATCH_SHAPE)
        super().__init__(variational.VariationalStrategy(self, points, distribution, learn_inducing_locations=False))
        self.level = gpytorch.means.ConstantMean(batch_shape=BATCH_SHAPE)
        shape = gpytorch.kernels.RBFKernel(ard_num_dims=points.shape[1], batch_shape=BATCH_SHAPE)
        self.kernel = gpytorch.kernels.ScaleKernel(shape, batch_shape=BATCH_SHAPE)

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.level(x), self.kernel(x))


def compute_log_mixture(
    model: Latents, logit: torch.Tensor, x: torch.Tensor, y: torch.Tensor, nodes: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """ln P_mix on a Gauss-Hermite grid over f and g, of shape (nodes, nodes, n), and the grid's weights."""
    t, weights = (torch.tensor(a) for a in np.polynomial.hermite_e.hermegauss(nodes))
    marginals = model(x)
    f, g = marginals.mean[:, None] + marginals.variance.sqrt()[:, None] * t[:, None]
    log_inlier = -0.5 * (y - f[:, None]) ** 2 * torch.exp(-2 * g) - g
    log_outlier = logit - y**2 / 200 - math.log(10)
    constant = torch.nn.functional.logsigmoid(-logit) - 0.5 * math.log(2 * math.pi)
    return torch.logaddexp(log_inlier, log_outlier) + constant, torch.outer(weights, weights)[..., None] / (2 * math.pi)


def fit(data: dict[str, np.ndarray], rate: float) -> dict[str, float]:
    x_mean, x_std, level, scale = data["x"].mean(axis=0), data["x"].std(axis=0), data["y"].mean(), data["y"].std()
    x, new_x = (torch.tensor((data[name] - x_mean) / x_std) for name in ("x", "new_x"))
    y, new_y = (torch.tensor((data[name] - level) / scale) for name in ("y", "new_y"))
    model = Latents(x[torch.linspace(0, len(x) - 1, 20 * x.shape[1]).long()])
    logit = torch.nn.Parameter(torch.tensor(-4.6))
    natural = gpytorch.optim.NGD(model.variational_parameters(), num_data=len(y), lr=rate)
    adam = torch.optim.Adam([*model.hyperparameters(), logit], lr=0.05)
    seconds, checks = 0.0, []
    for step in range(1, MAX_STEPS + 1):
        start = time.perf_counter()
        # A full step from the prior breaks the covariance.
        natural.param_groups[0]["lr"] = rate * min(1, step / 20) ** 2
        natural.zero_grad()
        adam.zero_grad()
        terms, weights = compute_log_mixture(model, logit, x, y, nodes=5)
        ((model.variational_strategy.kl_divergence().sum() - (terms * weights).sum()) / len(y)).backward()
        natural.step()
        adam.step()
        seconds += time.perf_counter() - start
        if step % CHECK_INTERVAL == 0:
            with torch.no_grad():
                terms, weights = compute_log_mixture(model, logit, new_x, new_y, nodes=7)
                checks.append(
                    (step, seconds, float((terms + weights.log()).logsumexp((0, 1)).mean()) - math.log(scale))
                )
    best = max(density for *_, density in checks)
    step, seconds, density = next(check for check in checks if check[2] > best - DENSITY_TOLERANCE)
    return {"seconds": seconds, "density": density, "best_density": best, "steps": step, "rate": rate}


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for rate in (0.5, 0.2, 0.1, 0.03, 0.01):
        try:
            print(json.dumps(fit(dict(np.load(sys.argv[1])), rate) | {"version": gpytorch.__version__}))
            return
        except (RuntimeError, StopIteration) as error:
            print(f"GPyTorch failed with a natural-gradient step of {rate}: {type(error).__name__}", file=sys.stderr)
    sys.exit("GPyTorch failed at every step size.")


if __name__ == "__main__":
    main()

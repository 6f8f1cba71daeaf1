"""Learns the parameters of the hierarchical model, by stochastic gradient ascent on their posterior density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from geosieve._core import hierarchical as core
from geosieve.models.hierarchical.inputs import GroundInput
from geosieve.models.hierarchical.parameters import INTERCEPT_TERM, MEAN, NOISE_SCALE, Parameters, QuantityParameters
from geosieve.utils.array_types import FloatArray
from geosieve.utils.value_class import value_class

# Each covariance component: what two cells must share, and the initial length scale of each distance.
COMPONENTS: Sequence[tuple[Sequence[str], Mapping[str, float]]] = [
    ((), {}),
    ((), {"plan": 200.0, "elevation": 8.0}),
    (("material",), {"log_depth": 1.5, "text": 1.5}),
    (("stratum",), {"log_depth": 1.5}),
    (("grade",), {}),
    (("description",), {}),
    (("test",), {"plan": 500.0, "log_depth": 3.0}),
    (("no_material",), {"log_depth": 1.0}),
    (("hole",), {"depth": 3.0}),
    (("hole", "test"), {"depth": 2.0}),
    (("layer",), {}),
    (("layer",), {"depth": 0.8}),
    (("hole", "no_layer"), {"depth": 1.0}),
    (("sample",), {}),
    (("specimen",), {}),
]
# A word becomes a term if this many sites have it, and applies to a quantity if `MIN_QUANTITY_SITE_COUNT` sites do.
MIN_SITE_COUNT = 8
MIN_QUANTITY_SITE_COUNT = 3
# A site with more cells than this counts as the square root of its size.
FULL_WEIGHT_CELL_COUNT = 600
# The weight of the copy of each site without descriptions, and of the copy without any log.
REDUCED_COPY_WEIGHT = 0.12
COVARIANCE_RANK = 3
COEFFICIENT_RANK = 4
# Prior standard deviations, in units of the quantity's own: of a word's effect on the mean and on a log scale, and the
# same for the other terms.
WORD_PRIOR_STDS = (0.028, 0.015)
TERM_PRIOR_STDS = (0.15, 0.08)
MATERIAL_PRIOR_STDS = (0.7, 0.12)
# Of ln `variance_factor`, ln `tail_probability`, `tail_mean` and ln `tail_std`, about their defaults.
SHAPE_PRIOR_STDS = (0.15, 0.3, 0.3, 0.3)
# The fraction of wrong values in the training data.
TRAINING_ERROR_RATE = 0.005
# A term is dropped if it changes the mean by less than this times `typical_std`, and every log scale by less than it.
MIN_EFFECT = 0.015


@value_class
class TrainingSettings:
    """The optimizer's settings. It is Adam (Kingma and Ba 2015), with a learning rate that falls linearly to zero."""

    step_count: int = 320
    batch_block_count: int = 28
    learning_rate: float = 0.22
    max_block_size: int = 200
    seed: int = 0
    thread_count: int | None = None


class _Parametrization:
    """Maps unconstrained variables, each with a standard normal prior, to `Parameters`.

    The effects of a term on the means have a low-rank part that the quantities share, so that a rare quantity borrows
    from a common one. Each covariance is a low-rank matrix plus a diagonal.
    """

    def __init__(self, template: Parameters, is_active: FloatArray, centers: FloatArray, stds: FloatArray) -> None:
        self.template, self.is_active, self.centers, self.stds = template, is_active, centers, stds
        is_word = np.array([term.startswith(("main:", "other:", "specimen ")) for term in template.terms])
        is_word &= np.array([not term.startswith(("specimen material", "specimen grade")) for term in template.terms])
        self.mean_stds, self.scale_stds = np.where(is_word[:, None], WORD_PRIOR_STDS, TERM_PRIOR_STDS).T
        is_material = np.array([term.startswith(("material:", "grade:")) for term in template.terms])
        self.mean_stds[is_material], self.scale_stds[is_material] = MATERIAL_PRIOR_STDS
        self.intercept_index = template.terms.index(INTERCEPT_TERM)
        self.mean_stds[self.intercept_index], self.scale_stds[self.intercept_index] = 1.0, 0.4

    def create_variables(self, rng: np.random.Generator) -> dict[str, FloatArray]:
        """Return the starting point."""
        quantity_count, term_count, _ = self.template.coefficients.shape
        component_count = len(COMPONENTS)
        return {
            "mean": np.zeros((quantity_count, term_count)),
            "term_factors": np.zeros((term_count, COEFFICIENT_RANK)),
            "quantity_loadings": 0.5 * rng.standard_normal((quantity_count, COEFFICIENT_RANK)),
            "scale": np.zeros((quantity_count, term_count, 3)),
            "quantity_scale": np.zeros((quantity_count, term_count)),
            "shared_scale": np.zeros((term_count, 3)),
            "loadings": 0.2 * rng.standard_normal((component_count, quantity_count, COVARIANCE_RANK)),
            "log_stds": np.zeros((component_count, quantity_count)),
            "shared_log_stds": np.zeros(component_count),
            "log_decay_rates": np.zeros_like(self.template.decay_rates),
            "shapes": np.zeros((quantity_count, len(SHAPE_PRIOR_STDS))),
        }

    def build_parameters(self, variables: Mapping[str, FloatArray]) -> Parameters:
        """Return the parameters that `variables` stand for."""
        coefficients = np.empty_like(self.template.coefficients)
        means = variables["mean"] + 0.4 * variables["quantity_loadings"] @ variables["term_factors"].T
        coefficients[..., MEAN] = means * self.mean_stds * self.stds[:, None]
        scales = 0.6 * variables["scale"] + variables["quantity_scale"][..., None] + 0.6 * variables["shared_scale"]
        coefficients[..., MEAN + 1 :] = scales * self.scale_stds[:, None]
        coefficients *= self.is_active[..., None]
        coefficients[:, self.intercept_index, MEAN] += self.centers
        coefficients[:, self.intercept_index, NOISE_SCALE] += np.log(0.25 * self.stds)
        loadings, variances = self._get_covariance_factors(variables)
        covariances = loadings @ loadings.mT + variances[..., None] * np.eye(len(self.stds))
        decay_rates = self.template.decay_rates * np.exp(0.5 * variables["log_decay_rates"])
        quantities = [
            replace(
                quantity,
                variance_factor=float(np.exp(log_factor)),
                tail_probability=float(min(quantity.tail_probability * np.exp(log_probability), 0.5)),
                tail_mean=float(mean),
                tail_std=float(quantity.tail_std * np.exp(log_std)),
            )
            for quantity, (log_factor, log_probability, mean, log_std) in zip(
                self.template.quantities, variables["shapes"] * SHAPE_PRIOR_STDS, strict=True
            )
        ]
        return replace(
            self.template,
            quantities=quantities,
            coefficients=coefficients,
            covariances=covariances,
            decay_rates=decay_rates,
        )

    def _get_covariance_factors(self, variables: Mapping[str, FloatArray]) -> tuple[FloatArray, FloatArray]:
        stds = 0.13 * self.stds * np.exp(0.6 * variables["log_stds"] + 0.6 * variables["shared_log_stds"][:, None])
        return 0.15 * variables["loadings"] * self.stds[:, None], stds**2

    def backpropagate(
        self, variables: Mapping[str, FloatArray], parameters: Parameters, gradient: Mapping[str, FloatArray]
    ) -> dict[str, FloatArray]:
        """Convert derivatives with respect to `parameters` to derivatives with respect to `variables`."""
        coefficients = gradient["coefficients"].reshape(parameters.coefficients.shape) * self.is_active[..., None]
        means = coefficients[..., MEAN] * self.mean_stds * self.stds[:, None]
        scales = coefficients[..., MEAN + 1 :] * self.scale_stds[:, None]
        covariances = gradient["covariances"].reshape(parameters.covariances.shape)
        loadings, variances = self._get_covariance_factors(variables)
        log_stds = 1.2 * variances * np.diagonal(covariances, axis1=1, axis2=2)
        return {
            "mean": means,
            "shapes": gradient["shapes"].reshape(-1, len(SHAPE_PRIOR_STDS)) * SHAPE_PRIOR_STDS,
            "term_factors": 0.4 * means.T @ variables["quantity_loadings"],
            "quantity_loadings": 0.4 * means @ variables["term_factors"],
            "scale": 0.6 * scales,
            "quantity_scale": scales.sum(axis=2),
            "shared_scale": 0.6 * scales.sum(axis=0),
            "loadings": 0.15 * (covariances + covariances.mT) @ loadings * self.stds[:, None],
            "log_stds": log_stds,
            "shared_log_stds": log_stds.sum(axis=1),
            "log_decay_rates": 0.5
            * gradient["decay_rates"].reshape(-1, len(core.DISTANCE_NAMES))
            * parameters.decay_rates,
        }


def _create_parametrization(ground: GroundInput, quantities: Sequence[QuantityParameters]) -> _Parametrization:
    site_counts = {
        term: counts
        for term, counts in core.count_terms(ground, len(quantities)).items()
        if max(counts) >= (MIN_SITE_COUNT if "main:" in term or "other:" in term else MIN_QUANTITY_SITE_COUNT)
    }
    is_active = {term: np.array(counts) >= MIN_QUANTITY_SITE_COUNT for term, counts in site_counts.items()}
    # The copies without a log have these terms, whether or not the input does.
    is_active |= dict.fromkeys(
        [INTERCEPT_TERM, "material:none", "depth:log with no material"], np.ones(len(quantities), bool)
    )
    template = Parameters(
        quantities=quantities,
        terms=list(is_active),
        coefficients=np.zeros((len(quantities), len(is_active), 4)),
        component_keys=[keys for keys, _ in COMPONENTS],
        covariances=np.zeros((len(COMPONENTS), len(quantities), len(quantities))),
        decay_rates=np.array(
            [[1 / lengths.get(name, np.inf) for name in core.DISTANCE_NAMES] for _, lengths in COMPONENTS]
        ),
    )
    values = [
        ground.value[(ground.quantity_index == index) & np.isfinite(ground.value)] for index in range(len(quantities))
    ]
    centers = np.array([np.median(column) for column in values])
    # Half the range of the central 90%, which is not zero where most values are equal.
    stds = np.array([max(np.ptp(np.quantile(column, [0.05, 0.95])) / 3.3, 0.01) for column in values])
    quantities = [
        replace(quantity, typical_std=float(0.4 * std)) for quantity, std in zip(quantities, stds, strict=True)
    ]
    template = replace(template, quantities=quantities)
    return _Parametrization(template, np.column_stack(list(is_active.values())).astype(float), centers, stds)


def remove_descriptions(ground: GroundInput) -> GroundInput:
    """Return the input with its layers and strata, but no descriptions."""
    unknown = np.full_like(ground.site, -1)
    return replace(ground, description=unknown, specimen_description=unknown)


def remove_log(ground: GroundInput) -> GroundInput:
    """Return the input as a plain table of holes, samples, depths and values."""
    unknown, no_length = np.full_like(ground.site, -1), np.full_like(ground.depth, np.nan)
    return replace(
        remove_descriptions(ground),
        stratum=unknown,
        sample_type=unknown,
        test_type=np.full_like(ground.test_type, -1),
        layer_top=no_length,
        layer_base=no_length,
        easting=no_length,
        northing=no_length,
        elevation=no_length,
    )


def train_parameters(
    ground: GroundInput, quantities: Sequence[QuantityParameters], settings: TrainingSettings
) -> Parameters:
    """Learn the regressions and the covariance components from many sites. Every quantity must have values."""
    rng = np.random.default_rng(settings.seed)
    parametrization = _create_parametrization(ground, quantities)
    layout = replace(parametrization.template, max_block_size=settings.max_block_size)
    site_by_cell = ground.site[ground.row_index]
    site_weights = np.minimum(1, np.sqrt(FULL_WEIGHT_CELL_COUNT / np.maximum(np.bincount(site_by_cell), 1)))
    copies = []
    for copy, weight in [
        (ground, 1.0),
        (remove_descriptions(ground), REDUCED_COPY_WEIGHT),
        (remove_log(ground), REDUCED_COPY_WEIGHT),
    ]:
        training_set = core.TrainingSet(copy, layout)
        block_weights = weight * site_weights[site_by_cell[[block[0] for block in training_set.get_blocks()]]]
        copies.append((training_set, block_weights, max(1, round(weight * settings.batch_block_count))))

    variables = parametrization.create_variables(rng)
    first_moments = {name: np.zeros_like(array) for name, array in variables.items()}
    second_moments = {name: np.zeros_like(array) for name, array in variables.items()}
    for step in range(1, settings.step_count + 1):
        parameters = replace(parametrization.build_parameters(variables), error_rate=TRAINING_ERROR_RATE)
        total: dict[str, FloatArray] = {}
        for training_set, block_weights, block_count in copies:
            indices = rng.choice(len(block_weights), block_count, p=block_weights / block_weights.sum())
            gradient = training_set.compute_gradient(
                parameters,
                indices.tolist(),
                thread_count=settings.thread_count,
            )
            for name in ("coefficients", "covariances", "decay_rates", "shapes"):
                total[name] = total.get(name, 0) + gradient[name] * (block_weights.sum() / block_count)
        learning_rate = settings.learning_rate * min(step / 10, 1 - (step - 1) / settings.step_count)
        for name, derivative in parametrization.backpropagate(variables, parameters, total).items():
            derivative = derivative - variables[name]
            first_moments[name] += 0.1 * (derivative - first_moments[name])
            second_moments[name] += 0.02 * (derivative**2 - second_moments[name])
            deviation = np.sqrt(second_moments[name] / (1 - 0.98**step)) + 1e-8
            variables[name] += learning_rate * first_moments[name] / (1 - 0.9**step) / deviation
    return _remove_negligible_entries(parametrization.build_parameters(variables))


def _remove_negligible_entries(parameters: Parameters) -> Parameters:
    """Set small coefficients to zero, and the covariances between families, which are never used."""
    effects = np.abs(parameters.coefficients)
    effects[..., MEAN] /= np.array([[quantity.typical_std] for quantity in parameters.quantities])
    is_kept = effects.max(axis=2, keepdims=True) >= MIN_EFFECT
    families = [quantity.family for quantity in parameters.quantities]
    covariances = np.where(np.equal.outer(families, families), parameters.covariances, 0.0)
    return replace(parameters, coefficients=np.where(is_kept, parameters.coefficients, 0.0), covariances=covariances)

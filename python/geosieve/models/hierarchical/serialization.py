"""Reads and writes the parameters of the hierarchical model as JSON."""

import json
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np

from geosieve._core.hierarchical import DISTANCE_NAMES
from geosieve.errors import DataError
from geosieve.models.hierarchical.parameters import (
    DEFAULT_ERROR_WEIGHTS,
    INTERCEPT_TERM,
    Parameters,
    QuantityParameters,
)

DEFAULT_CREDIT = (
    "Learned from ground investigations held by the British Geological Survey (Open Government Licence v3.0), and one "
    "of the Borssele wind farm by RVO and Fugro (Creative Commons 4.0)."
)

_MAX_BLOCK_SIZE = 4096
_MAX_MAGNITUDE = 1e3
# Rounding gives a covariance eigenvalues down to about minus this.
_EIGENVALUE_TOLERANCE = 1e-5


def format_parameters(parameters: Parameters) -> str:
    """Return the parameters as JSON text. Each quantity lists only the terms that apply to it."""
    quantities = []
    for quantity, coefficients in zip(parameters.quantities, parameters.coefficients.round(4), strict=True):
        used = np.flatnonzero(coefficients.any(axis=1))
        terms = [parameters.terms[index] for index in used.tolist()]
        quantities.append(
            asdict(quantity) | {"coefficients": dict(zip(terms, coefficients[used].tolist(), strict=True))}
        )
    components = [
        {
            "keys": keys,
            "decay_rates": {name: rate for name, rate in zip(DISTANCE_NAMES, rates.tolist(), strict=True) if rate},
            "covariance": covariance.round(7).tolist(),
        }
        for keys, rates, covariance in zip(
            parameters.component_keys, parameters.decay_rates, parameters.covariances, strict=True
        )
    ]
    # It is ten times as fast as the json module, and spells the text as `Prior.load` does.
    return msgspec.json.encode(
        {
            "degrees_of_freedom": parameters.degrees_of_freedom,
            "error_rate": parameters.error_rate,
            "error_weights": parameters.error_weights,
            "max_block_size": parameters.max_block_size,
            "quantities": quantities,
            "components": components,
        }
    ).decode()


def parse_parameters(text: str) -> Parameters:
    """Return the parameters that `format_parameters` wrote, or raise `DataError` that names the damaged field."""
    try:
        parameters = _convert_parameters(json.loads(text))
        invalid_field = _find_invalid_field(parameters)
    except KeyError as error:
        raise DataError(f"its key 'hierarchical' lacks {error}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise DataError(f"its key 'hierarchical' is damaged: {error}") from error
    if invalid_field:
        raise DataError(f"its key 'hierarchical' has a value of {invalid_field!r} that is out of range")
    return parameters


@cache
def load_default_parameters() -> Parameters:
    """Return the parameters that ship with geosieve."""
    content = json.loads((files("geosieve") / "data/hierarchical_prior.json").read_bytes())
    return _convert_parameters(content["hierarchical"])


def _convert_parameters(content: dict[str, Any]) -> Parameters:
    coefficients_by_term = [quantity.pop("coefficients") for quantity in content["quantities"]]
    terms = sorted({INTERCEPT_TERM}.union(*coefficients_by_term))
    term_indices = {term: index for index, term in enumerate(terms)}
    coefficients = np.zeros((len(coefficients_by_term), len(terms), 4))
    for row, by_term in zip(coefficients, coefficients_by_term, strict=True):
        row[[term_indices[term] for term in by_term]] = list(by_term.values())
    components = content["components"]
    return Parameters(
        quantities=[QuantityParameters(**quantity) for quantity in content["quantities"]],
        terms=terms,
        coefficients=coefficients,
        component_keys=[[str(key) for key in component["keys"]] for component in components],
        covariances=np.array([component["covariance"] for component in components], float),
        decay_rates=np.array(
            [[component["decay_rates"].get(name, 0) for name in DISTANCE_NAMES] for component in components], float
        ),
        degrees_of_freedom=content["degrees_of_freedom"],
        error_rate=content["error_rate"],
        error_weights=content["error_weights"],
        max_block_size=content["max_block_size"],
    )


def _find_invalid_field(parameters: Parameters) -> str | None:
    """Every comparison is false for NaN."""
    quantities, weights, covariances = parameters.quantities, parameters.error_weights, parameters.covariances
    validity = {
        "degrees_of_freedom": 2 < parameters.degrees_of_freedom <= 1e6,
        "error_rate": 0 < parameters.error_rate < 1,
        "error_weights": len(weights) == len(DEFAULT_ERROR_WEIGHTS)
        and min(weights) >= 0
        and abs(sum(weights) - 1) < 1e-3,
        "max_block_size": isinstance(parameters.max_block_size, int)
        and 0 < parameters.max_block_size <= _MAX_BLOCK_SIZE,
        "coefficients": np.all(np.abs(parameters.coefficients) < 30),
        "decay_rates": np.all((parameters.decay_rates >= 0) & (parameters.decay_rates < _MAX_MAGNITUDE)),
        "covariance": covariances.shape[1:] == (len(quantities),) * 2
        and np.all(np.abs(covariances) < _MAX_MAGNITUDE)
        and np.allclose(covariances, covariances.mT)
        and np.linalg.eigvalsh(covariances).min() > -_EIGENVALUE_TOLERANCE,
        "family": all(isinstance(each.family, int) and 0 <= each.family < _MAX_MAGNITUDE for each in quantities),
        "offset": all(each.offset is not None and 0 <= each.offset < _MAX_MAGNITUDE for each in quantities),
        "maximum": all(each.maximum is None or (each.offset and 0 < each.maximum < 1e9) for each in quantities),
        "unit_factors": all(0 < factor < 1e9 for each in quantities for factor in each.unit_factors),
        "tail_probability": all(0 <= each.tail_probability < 1 for each in quantities),
        "tail_mean": all(abs(each.tail_mean) < _MAX_MAGNITUDE for each in quantities),
    }
    for name in ("typical_std", "variance_factor", "variance_weight", "tail_std"):
        validity[name] = all(0 < getattr(quantity, name) < 1e9 for quantity in quantities)
    return next((name for name, is_valid in validity.items() if not is_valid), None)

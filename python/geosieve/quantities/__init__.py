"""The one vocabulary of quantities, from which readers, defaults, rules and priors all take their facts."""

from geosieve.quantities.headers import Match, recognise
from geosieve.quantities.vocabulary import QUANTITIES, Quantity, Role

__all__ = ["QUANTITIES", "Match", "Quantity", "Role", "recognise"]

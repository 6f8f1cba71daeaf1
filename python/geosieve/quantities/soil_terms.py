"""Recognizes soil classes and descriptions by the terms in `data/soil_terms.toml`."""

import re
import tomllib
from functools import cache

from geosieve.quantities.headers import split_words
from geosieve.quantities.vocabulary import DATA_DIRECTORY

# A USCS symbol or one of its British extensions, a dual symbol such as CL-ML, an ISO 14688 symbol such as saCl, or an
# AASHTO class.
_USCS_SYMBOL = r"(?:[GS][WPMC]|[CM][LIHVE]|O[LH]|P[Tt])"
_CLASS_SYMBOL = re.compile(
    rf"{_USCS_SYMBOL}(?: ?[-/] ?{_USCS_SYMBOL})?|(?:cl|si|sa|gr|or)*[FMC]?(?:Cl|Si|Sa|Gr|Or|Mg)|A-[1-7](?:-\w)?"
)


@cache
def _load_term_pattern() -> re.Pattern[str]:
    terms = tomllib.loads((DATA_DIRECTORY / "soil_terms.toml").read_text(encoding="utf-8"))
    words, stems = ("|".join(split_words(terms[key])) for key in ("words", "stems"))
    return re.compile(rf"\b(?:{words})\b|{stems}")


def names_soil(text: str) -> bool:
    """Return whether `text` is the symbol of a soil class, or contains the name of a soil or a rock."""
    return bool(_CLASS_SYMBOL.fullmatch(text.strip()) or _load_term_pattern().search(" ".join(split_words(text))))

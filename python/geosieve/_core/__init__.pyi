from geosieve._core import ags, delimited, gp, hashing, hierarchical, mahalanobis, mixture, relations, text, workbook

__all__ = [
    "DEBUG_BUILD",
    "__version__",
    "ags",
    "delimited",
    "gp",
    "hashing",
    "hierarchical",
    "mahalanobis",
    "mixture",
    "relations",
    "text",
    "workbook",
]

__version__: str
DEBUG_BUILD: bool

"""Readers for the exchange formats of cone soundings. Every reading is kept as recorded, and voids are empty."""

from geosieve.readers.soundings.bro import read_bro
from geosieve.readers.soundings.gef import read_gef
from geosieve.readers.soundings.sgf import is_sgf, read_sgf

__all__ = ["is_sgf", "read_bro", "read_gef", "read_sgf"]

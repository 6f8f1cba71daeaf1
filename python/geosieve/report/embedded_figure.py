"""A figure as the report embeds it. Unlike `figures`, this module does not import matplotlib."""

from geosieve.utils.value_class import value_class


@value_class
class EmbeddedFigure:
    """A PNG image in base 64, and its width on the page in CSS pixels."""

    content: str
    width: int
    caption: str

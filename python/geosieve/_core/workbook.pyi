from collections.abc import Sequence

__all__ = ["render_workbook"]

def render_workbook(title: str, sheets: Sequence[object]) -> bytes: ...

"""Renders a result for people: terminal text, plots, an HTML page and workbooks."""

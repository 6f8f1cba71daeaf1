"""From a grid of cells, with titles and notes, to a table."""

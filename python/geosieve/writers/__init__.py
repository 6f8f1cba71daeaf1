"""Files that a run writes: the output directory, tables and corrected copies of the input."""

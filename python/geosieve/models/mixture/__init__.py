"""The cell-wise mixture model, on arrays."""

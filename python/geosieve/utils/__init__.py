"""Types and helpers that depend on no other package."""

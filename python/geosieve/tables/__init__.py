"""The in-memory form of an input: parsed cells, column meanings and the location of every value."""

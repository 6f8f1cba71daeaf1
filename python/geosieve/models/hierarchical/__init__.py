"""The hierarchical model of logged ground: its inputs, its parameters, and how they are learned."""

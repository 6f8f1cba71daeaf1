"""Runs a method on an input, in batches of whole sites: in one process or on a cluster, from memory or from disk."""

"""What an analysis found, as tables."""

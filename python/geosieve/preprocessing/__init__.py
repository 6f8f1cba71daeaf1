"""From a table to the arrays that a model needs: columns, physical rules, scales and trend."""

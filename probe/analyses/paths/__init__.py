"""Path patching: the effect of one edge between two nodes of a model."""

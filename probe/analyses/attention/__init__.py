"""Attention: which regions each head attends to, and whether the model needs it to."""

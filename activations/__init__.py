"""Tensors: models, tokens and their spans, hook sites, back ends, batching, the HDF5 store."""

"""The HDF5 activation store. Reading it needs neither a model nor torch."""

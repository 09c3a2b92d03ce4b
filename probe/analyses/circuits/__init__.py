"""Circuits: the edges between heads and MLPs that carry a contrast."""

"""The published benchmarks: what they are, and how to get them. None ships with us."""

"""Time pairprobe beside other scorers, in one run: `python -m experiments.benchmarks -h`."""

"""`python -m probe` is the `pairprobe` command."""

from probe.cli.app import main

main()

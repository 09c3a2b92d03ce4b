"""The `pairprobe` command."""

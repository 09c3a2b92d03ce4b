"""Scripts that use the public API as a researcher would. Not installed."""

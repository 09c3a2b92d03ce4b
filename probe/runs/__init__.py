"""Run folders, and the steps of a study that fill them."""

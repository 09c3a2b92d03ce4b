"""A local web page for writing templates."""

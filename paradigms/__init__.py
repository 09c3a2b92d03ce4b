"""Text: minimal pairs, their regions, file readers, templates and the built-in suites."""

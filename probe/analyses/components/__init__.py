"""The parts of a model that a user can name, save and knock out: units, directions and circuits."""

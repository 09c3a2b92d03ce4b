"""The libraries that place hooks, behind one interface."""

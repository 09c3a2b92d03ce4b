"""Interventions on directions: interchange along one, and erasure."""

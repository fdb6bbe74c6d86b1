"""Drawn blood films in the raw layouts, for the demo and the tests."""

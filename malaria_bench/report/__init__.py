"""Leaderboards, plots and the static site."""

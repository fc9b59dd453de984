"""Sizing experiments, and testing metrics on re-randomised units."""

"""Seeded simulations of how often abstats is wrong. Run with `python -m benchmarks.calibration`."""

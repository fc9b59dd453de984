"""Moments in, columns out. No I/O. Arrays are [cell, arm], and arm 0 is control."""

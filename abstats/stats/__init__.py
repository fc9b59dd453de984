"""Moments in, columns out. No I/O. Arrays are [cell, arm], and arm 0 is control."""

DAY_KEY = ["experiment", "as_of"]  # the columns that name one day of one experiment

"""`abstats units`: the values behind an experiment's results, a row a unit."""

"""The only code that imports DuckDB: reading the warehouse, and storing results."""

"""Every query, one file each. They are Jinja templates; see abstats.warehouse.queries."""

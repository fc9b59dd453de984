"""The one path from a config to published results: plan, read, measure, estimate, publish."""

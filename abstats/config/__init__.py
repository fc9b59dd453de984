"""abstats.toml: its keys, its errors, and the definitions that it resolves to."""

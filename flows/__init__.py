"""The Prefect flows: `nightly` and `backfill`. Both are thin wrappers around the pipeline."""

import os

from abstats.offline import stay_offline

stay_offline()
# The temporary server's first start, which creates its database, can outlast the default 20 s.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")

from .definitions import backfill, nightly  # noqa: E402

__all__ = ["backfill", "nightly"]

"""Switching off Prefect's telemetry, here and in every process started from here."""

import os


def stay_offline() -> None:
    """Call before importing Prefect, which reads these once."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")

"""A lift as text."""

import math


def percent(share: float) -> str:
    """With enough digits that a value other than zero never shows as zero."""
    digits = 1 if share == 0 else min(max(1, -math.floor(math.log10(abs(share) * 100))), 12)
    return f"{share:+,.{digits}%}"

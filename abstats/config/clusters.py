"""The keys that make errors go by cluster: `cluster` and `switchback`."""

from abstats.config.errors import Fault
from abstats.config.keys import ADAPTIVE, ExperimentKeys


def with_clusters(keys: ExperimentKeys, fault: Fault) -> ExperimentKeys:
    """The keys as such a design takes them, unless it cannot."""
    if not (keys.cluster or keys.switchback):
        return keys
    key = "cluster" if keys.cluster else "switchback"
    if keys.cluster and keys.switchback:
        raise fault(key, "a switchback is already clustered, by its periods. Remove cluster.")
    if keys.phases or keys.split == ADAPTIVE:
        raise fault(
            key,
            f"needs a steady split, so it cannot go with {'phases' if keys.phases else 'a bandit'}."
            " Set start_date, end_date and split to a stretch in which the shares held still.",
        )
    if keys.trigger:
        raise fault(
            key,
            "cannot go with a trigger, whose check takes units to be independent. Remove trigger,"
            " and every exposed unit counts.",
        )
    if keys.switchback and keys.measure_from:
        raise fault(key, "cannot go with measure_from. Move start_date.")
    if keys.switchback and keys.cuped == "multi":  # a period has one covariate
        return keys.model_copy(update={"cuped": "classic"})
    return keys

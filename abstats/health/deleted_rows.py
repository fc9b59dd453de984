"""The check that explains a live experiment's new days while a large loss of rows is pending."""

import polars as pl

from abstats.health.check import Check, as_table
from abstats.incremental.losses import attribute_sources, table_name
from abstats.incremental.plan import Plan
from abstats.warehouse.streams import EXPOSURES


def check_deleted_rows(plan: Plan) -> pl.DataFrame:
    experiment = plan.experiment
    deciding = (m for m in experiment.metrics.values() if experiment.role(m.name) != "secondary")
    needed = {EXPOSURES, *(source for metric in deciding for source in metric.sources)}
    needed.update(experiment.entry_sources, attribute_sources(experiment))
    checks = [
        Check(day, "deleted_rows", table_name(source), status, str(loss), loss.lost)
        for source, loss in plan.inputs.losses.items()
        for status in ["fail" if source in needed else "warn"]
        for day in plan.touched
    ]
    return as_table(experiment.name, checks)

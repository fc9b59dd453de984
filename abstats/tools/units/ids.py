"""From a shard's keys back to the warehouse's ids, which wait on disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from abstats.engine.numbering import scramble
from abstats.errors import TransientError

_ROW_GROUP = 4096


@dataclass(frozen=True)
class Ids:
    """A shard's keys are one stretch of all keys, so it reads only a few groups of each file."""

    files: list[Path]

    @classmethod
    def keep(cls, batches: Iterable[pl.DataFrame], folder: Path) -> "Ids":
        files: list[Path] = []
        for batch in batches:
            files.append(folder / f"ids{len(files)}")
            keys = pl.Series("key", scramble(batch["key"].to_numpy())).reinterpret(signed=False)
            rows = batch.with_columns(keys).sort("key")
            rows.write_parquet(files[-1], compression="lz4", row_group_size=_ROW_GROUP)
        return cls(files)

    def of(self, keys: pl.Series) -> pl.Series:
        wanted = keys.reinterpret(signed=False).to_frame("key")
        low, high = (
            pl.lit(end or 0, pl.UInt64) for end in (wanted["key"].min(), wanted["key"].max())
        )
        near = pl.scan_parquet(self.files, glob=False).filter(pl.col("key").is_between(low, high))
        ids = near.collect().unique("key")
        found = wanted.join(ids, "key", "left", maintain_order="left")["id"]
        if found.has_nulls():
            raise TransientError("The exposures changed while they were being read. Try again.")
        return found

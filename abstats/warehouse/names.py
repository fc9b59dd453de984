"""Columns of text as integer codes, which are given out as the rows stream past."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from abstats import limits
from abstats.arrays import Ints
from abstats.config.errors import ConfigError
from abstats.config.experiments import Experiment
from abstats.naming import by_name
from abstats.warehouse.attributes import too_many_values
from abstats.warehouse.reader import Warehouse
from abstats.warehouse.traits import TraitColumn


class Names:
    def __init__(self, warehouse: Warehouse, experiments: Sequence[Experiment]) -> None:
        self._project, self._experiments = warehouse.project, len(experiments)
        self._fixed: dict[str, pl.Series] = {}
        self._categories: dict[str, pl.Categories] = {}
        self._last: dict[str, pl.Series] = {}  # Polars forgets categories that no series holds

    def __contains__(self, column: str) -> bool:
        return column in self._fixed or column in self._categories

    def fix(self, column: str, names: Sequence[str]) -> None:
        """For a column that comes coded, from 0."""
        self._fixed[column] = pl.Series(names, dtype=pl.String)

    def encode(self, trait: TraitColumn, texts: pl.Series) -> Ints:
        """NULL is 0."""
        column = trait.array
        categories = self._categories.setdefault(column, pl.Categories.random())
        coded = self._last[column] = texts.cast(pl.String).cast(pl.Categorical(categories))
        codes = (coded.to_physical() + 1).fill_null(0).to_numpy().view(np.int32)
        self._check(trait, codes.max(initial=0))
        return codes

    def merged(self, trait: TraitColumn, lists: Iterable[Iterable[str | None]]) -> list[str]:
        """The trait's values in order, from those of each file."""
        values = by_name(name for names in lists for name in names if name is not None)
        self._check(trait, len(values))
        return values

    def compact(self, column: str, codes: Ints) -> tuple[Ints, list[str | None]]:
        """New codes, in as few bytes as will do, and the names of just those."""
        if (names := self._fixed.get(column)) is None:
            names = pl.Series([None], dtype=pl.String).append(self._categories[column].to_series())
        used = np.zeros(len(names), np.bool_)
        used[codes] = True
        new = (used.cumsum() - 1).astype(np.min_scalar_type(used.sum()))
        return new.take(codes), names.filter(pl.Series(used)).to_list()

    def _check(self, trait: TraitColumn, values: int) -> None:
        """The survey has already held each experiment's own traits to the limit."""
        shared = trait.name in self._project.keys.exposures.dimensions
        if values > limits.DIMENSION_VALUES * (1 if shared else self._experiments):
            message = too_many_values("exposures.dimensions", trait.name)
            raise ConfigError(message).in_file(self._project.path)

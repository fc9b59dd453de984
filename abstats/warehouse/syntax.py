"""Parsing all of the config's SQL, with no warehouse to bind it to."""

import duckdb

from abstats.config.environment import QUOTED, has_names, texts
from abstats.config.metrics import LINKS
from abstats.config.project import Project
from abstats.errors import AbstatsError
from abstats.warehouse.connection import connect
from abstats.warehouse.queries import cause
from abstats.warehouse.setup import statements
from abstats.warehouse.user_sql import expression, subquery

_PARSERS = {
    "value": expression,
    "where": expression,
    "sql": subquery,
    "exclude_units": subquery,
    "setup": statements,
}
_NAMED = {("sources",), ("attributes",), ("metrics",), ("experiments",)}  # one may be "derived"


def syntax_faults(project: Project) -> list[str]:
    faults = []
    with connect(None) as connection:
        for path, sql in texts(project.keys.written()):
            is_derived = path[-2:-1] == ("derived",) and path[:-2] not in _NAMED
            parse = expression if is_derived else _PARSERS.get(path[-1])
            # Outside quotes, a name from the environment could stand for any SQL.
            if parse and LINKS not in path and not has_names(QUOTED.sub("", sql)):
                try:
                    parse(connection, sql)
                except (duckdb.Error, AbstatsError) as error:
                    faults.append(f"{'.'.join(path)}: {cause(error)}")
    return faults

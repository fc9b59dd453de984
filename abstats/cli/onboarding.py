"""The commands for a first result: init and analyze."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from abstats.cli import common
from abstats.cli.common import Config, complain
from abstats.errors import AbstatsError

if TYPE_CHECKING:
    from abstats.tools.analyze.result import Analysis

_COUNT = r"\s*(\d{1,3}(?:[,_]\d{3})+|\d+)\s*"


def _option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, show_default=False)


def init(
    place: Annotated[
        Path,
        typer.Argument(
            metavar="WAREHOUSE_OR_FOLDER",
            help="A DuckDB file, or a folder of Parquet or DuckDB files.",
        ),
    ],
    exposures: Annotated[
        list[str] | None, _option("--exposures", "TABLE", "Who saw which variant. May be repeated.")
    ] = None,
    config: Config = None,
) -> None:
    """Write a commented starter config from the tables in a warehouse or a folder.

    \b
    Examples:
      abstats init warehouse.duckdb
      abstats init lake/ --exposures experiment_viewed
      abstats init /data/shop.duckdb --config analytics/abstats.toml
    """
    from abstats.config.project import config_path
    from abstats.report.terminal import say
    from abstats.tools.init.write import write_starter

    chosen = config or common.shared.config
    for line in write_starter(place, config_path(chosen), exposures or ()):
        say(line)
    flag = f" --config {shlex.quote(str(chosen))}" if chosen else ""
    say(f"Review the lines marked 'guess'. Then: abstats check{flag} && abstats run{flag}")


def analyze(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="CSV, TSV, Parquet, JSON Lines or xlsx.")
    ] = None,
    variant: Annotated[str | None, _option("--variant", "COL", "Each row's variant.")] = None,
    control: Annotated[str | None, _option("--control", "VALUE", "The control variant.")] = None,
    metrics: Annotated[
        list[str] | None,
        _option("--metric", "COL[:PRE_COL]", "Or NAME=SQL. Repeat it; the first is the primary."),
    ] = None,
    ratios: Annotated[
        list[str] | None,
        _option("--ratio", "NUM/DEN", "A ratio of sums. For CUPED, add :PRE_NUM/PRE_DEN."),
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        _option("--quantile", "COL:SHARE", "Over rows, as in latency:0.9. A cell may be a list."),
    ] = None,
    unit: Annotated[
        str | None, _option("--unit", "COL", "Sum the rows of each id. Default: a row is a unit.")
    ] = None,
    missing: Annotated[
        Literal["drop", "zero"] | None,
        typer.Option(help="Whether a blank outcome is unknown or 0.", show_default=False),
    ] = None,
    where: Annotated[str | None, _option("--where", "SQL", "Only these rows.")] = None,
    dimensions: Annotated[
        list[str] | None, _option("--dimension", "COL", "Also by this column's segments.")
    ] = None,
    strata: Annotated[
        list[str] | None, _option("--strata", "COL", "Compare within its values: a ramp's phase.")
    ] = None,
    adaptive: Annotated[
        bool, typer.Option("--adaptive", help="Weigh strata by their units: a bandit's days.")
    ] = False,
    cluster: Annotated[
        str | None, _option("--cluster", "COL", "What was randomised, if not units: a city.")
    ] = None,
    covariates: Annotated[
        list[str] | None, _option("--covariate", "COL", "A further column from before exposure.")
    ] = None,
    cuped: Annotated[
        Literal["multi", "classic", "off"], typer.Option(help="All covariates, one or none.")
    ] = "multi",
    summed: Annotated[
        list[str] | None, _option("--sum", "METRIC", "Add up a unit's rows even if they are 0/1.")
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, _option("--lower-is-better", "METRIC", "A fall in it is a win.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The false-alarm rate.")] = 0.05,
    beta_prior: Annotated[
        tuple[float, float], _option("--beta-prior", "A B", "For proportions. Default: 1 1.")
    ] = (1, 1),
    split: Annotated[
        list[str] | None, _option("--split", "A=SHARE,B=SHARE", "The planned shares, to check.")
    ] = None,
    ignore_variants: Annotated[
        list[str] | None, _option("--ignore-variant", "VALUE", "Its rows are not in the test.")
    ] = None,
    successes: Annotated[
        list[str] | None, _option("--successes", "COL", "In a file of counts: clicks, say.")
    ] = None,
    trials: Annotated[
        str | None, _option("--trials", "COL", "In a file of counts: impressions, say.")
    ] = None,
    counts: Annotated[
        list[str] | None, _option("--counts", "ARM=N/TOTAL", "With no file. Control comes first.")
    ] = None,
    output: Annotated[
        Literal["table", "csv", "json"], typer.Option("--format", help="What to print.")
    ] = "table",
    report: Annotated[Path | None, _option("--report", "FILE.html", "Also write a page.")] = None,
    encoding: Annotated[str | None, _option("--encoding", "NAME", "Such as cp1252.")] = None,
    delimiter: Annotated[str | None, _option("--delimiter", "CHAR", "Or tab, or space.")] = None,
    decimal: Annotated[str | None, _option("--decimal", "MARK", "A point or a comma.")] = None,
    date_order: Annotated[str | None, _option("--date-order", "ORDER", "dmy, mdy or ymd.")] = None,
    sheet: Annotated[str | None, _option("--sheet", "NAME", "A workbook's sheet.")] = None,
    header_row: Annotated[int | None, _option("--header-row", "N", "Counted from 1.")] = None,
) -> None:
    """Analyse one experiment from a file or from counts, with no config.

    \b
    Examples:
      abstats analyze test.csv --variant group --control A --metric spend:spend_before
      abstats analyze orders.parquet --variant group --control A --unit user_id \\
          --metric amount --metric "large=amount > 100" --dimension country --report test.html
      abstats analyze ads.xlsx --variant ad --control old --successes clicks --trials impressions
      abstats analyze --counts A=304/1000 --counts B=372/1000
    """
    of_units = {"--ratio": ratios, "--unit": unit, "--covariate": covariates, "--sum": summed}
    of_units |= {"--cluster": cluster, "--quantile": quantiles}
    of_counts = {"--successes": successes, "--trials": trials}
    if counts:
        of_files = {"FILE": file, "--variant": variant, "--where": where, "--dimension": dimensions}
        _forbid(of_files | {"--strata": strata} | of_units | of_counts, "--counts")
    else:
        _require({"FILE": file, "--variant": variant, "--control": control})
        if successes or trials:
            _require(of_counts)
            _forbid(of_units | {"--metric": metrics}, "--successes and --trials")
    if report is not None and report.suffix.lower() not in (".html", ".htm"):
        raise AbstatsError(f"--report: {report} does not end in .html.")

    from abstats.config.errors import validate
    from abstats.files.options import FileOptions
    from abstats.tools.analyze import api

    reading = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "sheet": sheet}
    shared: dict[str, Any] = {
        "control": control,
        "missing": missing,
        "where": where,
        "dimensions": dimensions or (),
        "strata": strata or (),
        "lower_is_better": lower_is_better or (),
        "adaptive": adaptive,
        "alpha": alpha,
        "beta_prior": beta_prior,
        "split": _split(split) if split else None,
        "ignore_variants": ignore_variants or (),
        "file_options": validate(
            FileOptions, reading | {"date_order": date_order, "header_row": header_row}
        ),
    }
    if file is None or variant is None:
        found = api.analyze_counts(_counts(counts or []), successes=metrics or "rate", **shared)
    elif successes and trials:
        found = api.analyze_counts(
            file, variant=variant, successes=successes, trials=trials, **shared
        )
    else:
        found = api.analyze(
            file,
            variant=variant,
            metrics=metrics or (),
            ratios=ratios or (),
            quantiles=quantiles or (),
            unit=unit,
            cluster=cluster,
            covariates=covariates or (),
            cuped=cuped,
            summed=summed or (),
            **shared,
        )
    if report is not None:
        found.write_report(report, file.name if file else "A/B test")
    _print(found, output)
    if report is not None:
        complain(f"Report: {report}", prefix="")


def _require(options: dict[str, Any]) -> None:
    if missing := [name for name, value in options.items() if value is None]:
        raise AbstatsError(f"Missing {', '.join(missing)}. For examples: abstats analyze --help")


def _forbid(options: dict[str, Any], chosen: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise AbstatsError(f"{given[0]} cannot be used with {chosen}.")


def _by_variant(flag: str, items: list[str], value: str, example: str) -> dict[str, list[str]]:
    found = {}
    for item in items:
        if not (match := re.fullmatch(rf"\s*(.+?)\s*={value}", item)):
            raise AbstatsError(f"{flag}: cannot read {item!r}. Write it as {flag} {example}.")
        if match[1] in found:
            raise AbstatsError(f"{flag}: {match[1]!r} is given twice.")
        found[match[1]] = list(match.groups()[1:])
    return found


def _split(texts: list[str]) -> dict[str, float]:
    items = texts[0].split(",") if len(texts) == 1 else texts
    found = _by_variant("--split", items, r"\s*(\d+\.?\d*|\.\d+)%?\s*", "A=0.9,B=0.1")
    return {arm: float(share) for arm, (share,) in found.items()}


def _counts(texts: list[str]) -> dict[str, tuple[int, int]]:
    found = _by_variant("--counts", texts, f"{_COUNT}/{_COUNT}", "A=304/1000")
    return {
        arm: (int(hits.replace(",", "")), int(tries.replace(",", "")))
        for arm, (hits, tries) in found.items()
    }


def _print(found: "Analysis", output: str) -> None:
    """Standard output holds the rows alone when it is CSV or JSON."""
    if output == "table":
        from abstats.report.terminal import print_checks, print_results, say

        print_results(found.cells)
        print_checks(found.checks)
        for line in (*found.notes, *found.legend):
            say(line, "dim")
        return
    for line in (*found.warnings, *(f"note: {note}" for note in found.notes)):
        complain(line, prefix="")
    if output == "json":
        print(json.dumps(found.results.to_dicts(), indent=2))
    else:
        from abstats.files.write import to_csv

        sys.stdout.buffer.write(to_csv(found.results).encode())


def schema() -> None:
    """Print the config's JSON Schema, for editors.

    \b
    Example:
      abstats schema > abstats.schema.json
    """
    from abstats.config.json_schema import PATH

    sys.stdout.buffer.write(PATH.read_bytes())


COMMANDS = (init, schema, analyze)

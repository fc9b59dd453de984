"""Starting a flow from the command line, with the work under way while Prefect starts."""

from concurrent.futures import ThreadPoolExecutor

from prefect import get_client
from prefect.settings import get_current_settings

from abstats.errors import AbstatsError
from abstats.pipeline.run import Run, Summary

from .definitions import backfill, nightly
from .tasks import HeadStart, head_start


def greet_server() -> None:
    """Reach the configured server, or start the temporary one."""
    try:
        with get_client(sync_client=True) as client:
            client.hello().raise_for_status()
    except Exception as error:
        server = get_current_settings().api.url or "Prefect's temporary server"
        raise AbstatsError(
            f"{server}: cannot be reached: {error}. Check PREFECT_API_URL, or pass --no-prefect."
        ) from None


def launch(run: Run) -> Summary:
    error = None
    if get_current_settings().api.url:
        greet_server()
    else:
        with ThreadPoolExecutor(1) as pool:
            greeted = pool.submit(greet_server)
            try:
                while not greeted.done() and run.advance():
                    pass
            except Exception as stopped:  # the flow reports it, or tries the step again
                error = stopped
            greeted.result()

    request, config = run.request, str(run.project.path)
    names = list(request.experiments) or None
    token = head_start.set(HeadStart(run, error))
    try:
        if request.command == "run":
            return nightly(config, request.to_date, names)
        return backfill(
            config, request.from_date, request.to_date, names, request.final_only, request.force
        )
    finally:
        head_start.reset(token)

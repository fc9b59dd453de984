# Deploys both flows to a process work pool named abstats. See docs/operations.md.
#
#   export ABSTATS_CONFIG=/full/path/to/abstats.toml
#   prefect worker start --pool abstats --type process
#   prefect --no-prompt deploy --all
name: abstats

# abstats is installed where the worker runs, so there is no code to fetch.
pull: []

definitions:
  work_pool: &work_pool
    name: abstats
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"

deployments:
  - name: nightly
    entrypoint: abstats.flows.nightly
    work_pool: *work_pool
    concurrency_limit: 1
    parameters:
      config: "{{ $ABSTATS_CONFIG }}"
    schedules:
      # Choose a time after the warehouse has loaded, in the config's time zone.
      - cron: "0 4 * * *"
        timezone: UTC

  - name: backfill
    entrypoint: abstats.flows.backfill
    work_pool: *work_pool
    concurrency_limit: 1
    parameters:
      config: "{{ $ABSTATS_CONFIG }}"

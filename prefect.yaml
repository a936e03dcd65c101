# `prefect deploy --all` schedules both jobs, once `camoflow up` has made the work pool.
# It needs PREFECT_API_URL and PREFECT_API_AUTH_STRING; docs/operations.md shows how to set them.
# A run starts in a temporary folder, so a relative recipe is looked for in the folder that holds the workspace,
# which is where `camoflow init camdiff` and `camoflow init discovery` write theirs.
name: camoflow
pull: []  # the code comes from the installed package

definitions:
  nightly: &nightly
    entrypoint: camoflow.flows.nightly.nightly
    work_pool: {name: camoflow}
    # Nights that were missed, or that find the last one still running, are cancelled instead of queued.
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}

deployments:
  - <<: *nightly
    name: camdiff
    parameters: {recipe: camdiff.yaml}
    schedules: [{cron: "0 1 * * *", timezone: UTC}]
  - <<: *nightly
    name: discovery
    parameters: {recipe: discovery.yaml}
    schedules: [{cron: "0 4 * * *", timezone: UTC}]

# In this folder, with FRESHBENCH_WORKSPACE set to the absolute path of a workspace:
#   prefect work-pool create freshbench --type process
#   prefect --no-prompt deploy --all
#   prefect worker start --pool freshbench
name: freshbench

definitions:
  common: &common
    work_pool:
      name: freshbench
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
    parameters:
      workspace: "{{ $FRESHBENCH_WORKSPACE }}"

# The worker must see this folder and the workspace at the same paths.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $PWD }}"

deployments:
  - <<: *common
    name: quarterly
    entrypoint: benchmark.py:refresh_flow
    concurrency_limit: 1
    schedules:
      # Late in each quarter, which then names the release.
      - cron: "0 3 28 3,6,9,12 *"
        timezone: UTC

  - <<: *common
    name: on-demand
    entrypoint: benchmark.py:build_flow
    concurrency_limit: 1

  - <<: *common
    name: on-request
    entrypoint: benchmark.py:slice_flow

  - <<: *common
    name: monthly
    entrypoint: benchmark.py:reaudit_flow
    concurrency_limit: 1
    schedules:
      - cron: "0 3 14 * *"
        timezone: UTC

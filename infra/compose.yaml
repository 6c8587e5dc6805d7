# A Prefect server on PostgreSQL, a Dask scheduler and workers. In this folder:
#   echo POSTGRES_PASSWORD=letters-and-digits > .env
#   docker compose up --build
#   PREFECT_API_URL=http://127.0.0.1:4200/api freshbench build --scheduler tcp://127.0.0.1:8786
# Whoever reaches the scheduler can run code on the workers, and through them in Docker. So all listens on loopback,
# unless FRESHBENCH_HOST names this machine's address in a network that you trust. Then FRESHBENCH_SCHEDULER_HOST must
# name the scheduler's. On each further machine, put both and any password in .env, and start only `worker`.
# FRESHBENCH_BASE must be an image with the Python of your `freshbench`, such as python:3.12-slim-bookworm.
# The workers have the Docker runtime alone. For --via with a login, mount your Docker's config.json in /root/.docker.
# The services are on the host's network because a build passes its own address of Prefect on to the workers.

x-ours: &ours
  image: freshbench-cluster
  build:
    context: ..
    dockerfile: infra/cluster/Dockerfile
    args:
      BASE: ${FRESHBENCH_BASE:-python:3.11-slim-bookworm}
  network_mode: host
  restart: unless-stopped
  init: true

services:
  postgres:
    image: postgres:16
    network_mode: host
    restart: unless-stopped
    command: postgres -c listen_addresses=127.0.0.1 -c port=54320
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      # Without this the image trusts every user of the machine.
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h 127.0.0.1 -p 54320
      interval: 5s

  prefect:
    <<: *ours
    command: prefect server start --host ${FRESHBENCH_HOST:-127.0.0.1} --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@127.0.0.1:54320/prefect
    depends_on:
      postgres:
        condition: service_healthy

  scheduler:
    <<: *ours
    command: >-
      dask scheduler --host ${FRESHBENCH_HOST:-127.0.0.1} --port 8786
      --no-dashboard --dashboard-address 127.0.0.1:8787

  worker:
    <<: *ours
    command: >-
      dask worker tcp://${FRESHBENCH_SCHEDULER_HOST:-127.0.0.1}:8786 --host ${FRESHBENCH_HOST:-127.0.0.1}
      --nworkers ${FRESHBENCH_WORKERS:-2} --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
    environment:
      FRESHBENCH_CACHE: /data/cache
      FRESHBENCH_WORKER_DIR: /data/workspace
      # Passed on where they are set.
      UV_DEFAULT_INDEX:
      FRESHBENCH_NO_REMOTE:
    volumes:
      - work:/data
      - /var/run/docker.sock:/var/run/docker.sock

volumes:
  database:
  work:

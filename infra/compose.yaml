# A Dask scheduler and workers with mutual TLS, and a Prefect server on PostgreSQL. In this folder:
#   sh cluster/certificates.sh tls
#   echo POSTGRES_PASSWORD=letters-and-digits > .env
#   docker compose up --build
#   export FRESHBENCH_DASK_TLS=$PWD/tls PREFECT_API_URL=http://127.0.0.1:4200/api
#   freshbench build --scheduler tls://127.0.0.1:8786
#
# Whoever has a key from the folder tls can run code on the workers, and through them in Docker, so keep the keys secret.
# The scheduler and the workers listen on loopback, unless FRESHBENCH_HOST names this machine's address. Then
# FRESHBENCH_SCHEDULER_HOST must name the scheduler's. On each further machine, put both and any password in .env, copy
# ca.pem, worker.pem and worker.key into tls, and start only `worker`.
# Prefect has no login here. It listens on FRESHBENCH_PREFECT_HOST, by default loopback. Workers do not need it.
# FRESHBENCH_BASE must be an image with the Python of your `freshbench`, such as python:3.12-slim-bookworm.
# The workers have the Docker runtime alone. For --via with a login, mount your Docker's config.json in /root/.docker.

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
    command: prefect server start --host ${FRESHBENCH_PREFECT_HOST:-127.0.0.1} --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@127.0.0.1:54320/prefect
    depends_on:
      postgres:
        condition: service_healthy

  scheduler:
    <<: *ours
    command: >-
      dask scheduler --host ${FRESHBENCH_HOST:-127.0.0.1} --port 8786
      --protocol tls --tls-ca-file /tls/ca.pem --tls-cert /tls/scheduler.pem --tls-key /tls/scheduler.key
      --no-dashboard --dashboard-address 127.0.0.1:8787
    volumes:
      - ./tls/ca.pem:/tls/ca.pem:ro
      - ./tls/scheduler.pem:/tls/scheduler.pem:ro
      - ./tls/scheduler.key:/tls/scheduler.key:ro

  worker:
    <<: *ours
    command: >-
      dask worker tls://${FRESHBENCH_SCHEDULER_HOST:-127.0.0.1}:8786 --host ${FRESHBENCH_HOST:-127.0.0.1}
      --protocol tls --tls-ca-file /tls/ca.pem --tls-cert /tls/worker.pem --tls-key /tls/worker.key
      --nworkers ${FRESHBENCH_WORKERS:-2} --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
    environment:
      FRESHBENCH_CACHE: /data/cache
      FRESHBENCH_WORKER_DIR: /data/workspace
      # Passed on where they are set.
      UV_DEFAULT_INDEX:
      FRESHBENCH_NO_REMOTE:
    volumes:
      - work:/data
      - ./tls/ca.pem:/tls/ca.pem:ro
      - ./tls/worker.pem:/tls/worker.pem:ro
      - ./tls/worker.key:/tls/worker.key:ro
      - /var/run/docker.sock:/var/run/docker.sock

volumes:
  database:
  work:

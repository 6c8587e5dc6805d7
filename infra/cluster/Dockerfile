# The services of infra/compose.yaml. Tasks run in containers beside it, and never in it.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[dask]'

# One image for the head, the workers and the submitter of a KubeRay job. It has never been built.
# See docs/guides/clusters.md.
FROM python:3.12-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

# `make wheel` writes it. Ray's version is also the `rayVersion` of rayjob.yaml.
COPY dist/dlqa-*.whl /wheel/
RUN pip install --no-cache-dir /wheel/dlqa-*.whl "ray[default]==2.61.0"

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
ENV RAY_USAGE_STATS_ENABLED=0

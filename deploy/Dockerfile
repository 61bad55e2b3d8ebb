# One image for the service, the head, the workers and a driver. From the repository's root:
#   docker build -f deploy/Dockerfile -t hubbub .
FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/hubbub UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --frozen --no-dev --extra service --no-install-project
COPY actors actors
COPY bus bus
COPY hubbub hubbub
COPY scenarios scenarios
# `ray job submit` and KubeRay need Ray's job server, which is in its `default` extra.
RUN uv sync --frozen --no-dev --extra service --no-editable \
 && uv pip install --python /opt/hubbub \
    "ray[default]==$(/opt/hubbub/bin/python -c 'import ray; print(ray.__version__)')"

FROM python:3.12-slim
# KubeRay's probes use wget, and it starts Ray from a login shell, which resets PATH.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends wget \
 && rm -rf /var/lib/apt/lists/* \
 && echo 'PATH=/opt/hubbub/bin:$PATH' > /etc/profile.d/hubbub.sh \
 && useradd --create-home --uid 1000 hubbub \
 && install -d -o hubbub /work /runs
COPY --from=build /opt/hubbub /opt/hubbub
ENV PATH=/opt/hubbub/bin:$PATH RAY_USAGE_STATS_ENABLED=0 PYTHONUNBUFFERED=1
USER 1000
# With this file, a head asks no cloud metadata address which cloud it is on.
RUN echo '{}' > /home/hubbub/ray_bootstrap_config.yaml
WORKDIR /work
# The service is healthy while /health answers, and a node while its head does. A container that is
# neither is healthy while Hubbub loads.
HEALTHCHECK --interval=15s --timeout=20s --start-period=60s \
  CMD if [ -n "$HUBBUB_SERVE_PORT" ]; then \
        wget --quiet --no-proxy --tries 1 -O /dev/null "http://127.0.0.1:$HUBBUB_SERVE_PORT/health" \
        || exit 1; fi; \
      if [ -n "$HUBBUB_ADDRESS" ]; then ray health-check --address "$HUBBUB_ADDRESS"; \
      else python -c 'from hubbub import run'; fi
CMD ["hubbub", "run", "town"]

# The service, PostgreSQL and two Ray workers on one machine. From the repository's root:
#   export HUBBUB_TOKEN=$(openssl rand -hex 32) RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   export POSTGRES_PASSWORD=$(openssl rand -hex 32)    # Keep it: the database does.
#   export SCENARIOS=~/my_scenarios MONTHLY_BUDGET_USD=100
#   docker compose -f deploy/compose.yaml up --build --wait
#   curl -H "Authorization: Bearer $HUBBUB_TOKEN" --json '{"kind": "run", "scenario": "town"}' \
#     http://127.0.0.1:8000/jobs
# The cluster also takes ordinary commands, outside the monthly cap:
#   docker compose -f deploy/compose.yaml exec head hubbub run town --out /runs/town
name: hubbub

x-node: &node
  image: hubbub
  init: true
  restart: unless-stopped
  shm_size: 1gb

x-cluster: &cluster
  HUBBUB_ADDRESS: head:6379
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a long random string}

services:
  # Each job's driver must run on a node of the cluster, so the service shares the head's container.
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - sh
      - -c
      - >-
        ray start --head --port 6379 --include-dashboard=false --disable-usage-stats
        --object-store-memory 500000000 &&
        exec hubbub serve --host 0.0.0.0 --root /runs/service --scenarios /work
        --monthly-budget-usd ${MONTHLY_BUDGET_USD:?Set MONTHLY_BUDGET_USD to the cap}
    environment:
      <<: *cluster
      HUBBUB_SERVE_PORT: "8000"
      HUBBUB_TOKEN: ${HUBBUB_TOKEN:?Set HUBBUB_TOKEN to a long random string}
      HUBBUB_DATABASE: postgresql://hubbub:${POSTGRES_PASSWORD}@database/hubbub
    ports:
      - 127.0.0.1:8000:8000
    # Jobs record their calls in flight before they stop.
    stop_grace_period: 30s
    depends_on:
      database:
        condition: service_healthy
    volumes:
      # Your scenarios, and a .env with the keys and HUBBUB_MODEL. Workers need neither.
      - ${SCENARIOS:-.}:/work:ro
      - runs:/runs

  worker:
    <<: *node
    pull_policy: never
    command: ray start --address head:6379 --block --object-store-memory 500000000
    environment: *cluster
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hubbub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD to a long random string}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username hubbub
      interval: 5s
      retries: 12
    volumes:
      - database:/var/lib/postgresql/data

volumes:
  runs:
  database:

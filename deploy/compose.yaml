# A head and two workers on one machine. From the repository's root:
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml exec head hubbub run town --out /runs/town
name: hubbub

x-node: &node
  image: hubbub
  init: true
  restart: unless-stopped
  shm_size: 1gb
  environment:
    HUBBUB_ADDRESS: head:6379
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a long random string}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      ray start --head --port 6379 --block --include-dashboard=false --disable-usage-stats
      --object-store-memory 500000000
    volumes:
      # The folder with your scenario and its .env. Workers need neither.
      - ${SCENARIOS:-.}:/work:ro
      - runs:/runs

  worker:
    <<: *node
    pull_policy: never
    command: ray start --address head:6379 --block --object-store-memory 500000000
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2

volumes:
  runs:

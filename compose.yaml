# Postgres, ClickHouse and a runner on one host. See docs/operations.md.
# Not run: this file has not been started with a Docker engine.
name: muster

x-muster: &muster
  build: .
  environment:
    MUSTER_POSTGRES: postgres://muster:${POSTGRES_PASSWORD}@postgres/muster?sslmode=disable
    MUSTER_CLICKHOUSE: clickhouse://muster:${CLICKHOUSE_PASSWORD}@clickhouse:9000/muster
    MUSTER_LISTEN: 0.0.0.0:8470

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: muster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=muster]
      interval: 2s
      retries: 60

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_DB: muster
      CLICKHOUSE_USER: muster
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: 262144
    healthcheck:
      # By its name, since the image's set-up server listens on loopback only.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 2s
      retries: 60

  migrate:
    <<: *muster
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }
      clickhouse: { condition: service_healthy }

  runner:
    <<: *muster
    restart: unless-stopped
    stop_grace_period: 1m
    ports: ["127.0.0.1:8470-8479:8470"] # one for each runner
    volumes: ["index:/var/lib/muster/index"]
    depends_on:
      migrate: { condition: service_completed_successfully }

volumes:
  postgres:
  clickhouse:
  index:

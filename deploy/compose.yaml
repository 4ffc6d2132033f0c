# Tiderank with its own Redis, Prometheus and Grafana. docs/deploying.md has the steps.
name: tiderank

services:
  tiderank:
    build: ..
    restart: unless-stopped
    stop_grace_period: 1m # For the last checkpoint.
    depends_on:
      redis: { condition: service_healthy }
    environment:
      TIDERANK_REDIS_URL: redis://:${REDIS_PASSWORD:?see docs/deploying.md}@redis:6379
      TIDERANK_API_KEY: ${TIDERANK_API_KEY:?see docs/deploying.md}
      TIDERANK_READ_KEY: ${TIDERANK_READ_KEY:?see docs/deploying.md}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    volumes: ["tiderank:/data"]

  redis:
    image: redis:7.4
    restart: unless-stopped
    command: >-
      redis-server --appendonly yes --appendfsync always --aof-use-rdb-preamble no --save ""
      --maxmemory-policy noeviction --requirepass ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep PONG"]
      interval: 2s
      retries: 300
    volumes: ["redis:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [read-key]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/deploying.md}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/tiderank.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/tiderank.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/tiderank.json:ro
      - grafana:/var/lib/grafana

secrets:
  read-key:
    environment: TIDERANK_READ_KEY

volumes:
  tiderank:
  redis:
  prometheus:
  grafana:

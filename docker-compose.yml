# Needs REDIS_PASSWORD (letters and digits) and TWOLOCUS_API_KEYS, in the environment or in a .env file.
name: twolocus

x-twolocus: &twolocus
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  # Only to see how full the store's disk is.
  volumes:
    - store:/store:ro
  depends_on:
    redis:
      condition: service_healthy

x-settings: &settings
  TWOLOCUS_REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD}@redis:6379/0
  TWOLOCUS_STORE_DIR: /store

services:
  api:
    <<: *twolocus
    command: [api, --host, 0.0.0.0]
    environment:
      <<: *settings
      TWOLOCUS_API_KEYS: ${TWOLOCUS_API_KEYS:?Set TWOLOCUS_API_KEYS to name:key pairs}
      TWOLOCUS_MAX_STORE_SIZE: ${TWOLOCUS_MAX_STORE_SIZE:-}
      TWOLOCUS_MAX_SIZE_PER_KEY: ${TWOLOCUS_MAX_SIZE_PER_KEY:-}
      TWOLOCUS_MAX_UNFINISHED_JOBS: ${TWOLOCUS_MAX_UNFINISHED_JOBS:-}
      TWOLOCUS_RETENTION_DAYS: ${TWOLOCUS_RETENTION_DAYS:-}
      TWOLOCUS_ROOT_PATH: ${TWOLOCUS_ROOT_PATH:-}
      TWOLOCUS_WEBHOOK_SECRET: ${TWOLOCUS_WEBHOOK_SECRET:-}
      TWOLOCUS_WEBHOOK_TARGETS: ${TWOLOCUS_WEBHOOK_TARGETS:-}
    ports:
      - ${TWOLOCUS_PUBLISH:-127.0.0.1:8000}:8000
    networks: [default, store]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *twolocus
    command: [worker]
    environment:
      <<: *settings
      TWOLOCUS_PROCESSES: ${TWOLOCUS_PROCESSES:-}
    networks: [store]
    healthcheck:
      test: [CMD, twolocus, check-worker]
      interval: 30s
      start_period: 5m

  redis:
    image: valkey/valkey:9.0
    restart: unless-stopped
    command:
      - valkey-server
      - --requirepass
      - ${REDIS_PASSWORD:?Set REDIS_PASSWORD}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --save
      - ""
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set REDIS_PASSWORD}
    volumes:
      - store:/data
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "valkey-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 2m

networks:
  store:
    internal: true

volumes:
  store:

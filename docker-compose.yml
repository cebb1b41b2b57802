# docs/deployment.md explains the variables, the TLS proxy and workers on other hosts.
name: oscweb

x-oscweb: &oscweb
  build: .
  init: true
  restart: unless-stopped
  environment:
    OSCWEB_URL: ${OSCWEB_URL:?set it to the https address that people will type}
    OSCWEB_SECRET_KEY: ${OSCWEB_SECRET_KEY:?set it to 50 or more random characters}
    DATABASE_URL: postgres://oscweb:${POSTGRES_PASSWORD:?set it to random letters and digits}@postgres/oscweb
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it to random letters and digits}@redis/0
  volumes:
    - data:/data

x-worker: &worker
  <<: *oscweb
  depends_on:
    web: { condition: service_healthy }
  healthcheck:
    test: [CMD, oscweb, worker-health]
    interval: 60s
    timeout: 30s
    start_period: 60s

services:
  web:
    <<: *oscweb
    command: [oscweb, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      # Loopback only: the TLS proxy on this host is the way in.
      - 127.0.0.1:8000:8000
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 120s

  quick-worker:
    <<: *worker
    command: [oscweb, worker, --queue, quick]

  training-worker:
    <<: *worker
    command: [oscweb, worker, --queue, training]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [oscweb, worker, --queue, training]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: oscweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oscweb]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    # Nothing is saved: the database holds the runs, and lost messages are sent again.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  data:
  postgres:

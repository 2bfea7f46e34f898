# docker compose -f examples/compose.yaml up --wait
services:
  app:
    image: graceinit-example
    build:
      context: ..
      dockerfile: Dockerfile.example
    ports: ["8080:8080"]
    stop_grace_period: &grace 60s
    environment:
      GRACEINIT_GRACE_PERIOD: *grace
      # Nothing here routes by readiness, so there is no traffic to wait for.
      GRACEINIT_DRAIN: "off"

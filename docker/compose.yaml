# docker compose -f docker/compose.yaml up --build
# The first start prints a token, unless MENAGERIE_TOKEN is set.
name: menagerie

services:
  menagerie:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: menagerie
    environment:
      - MENAGERIE_TOKEN
    ports:
      # The token travels in the clear, so put a TLS proxy in front before opening this to other machines.
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
      - backups:/backups
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  data:
  backups:

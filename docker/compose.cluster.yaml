# Two API replicas and three workers, on PostgreSQL and an S3 server. docs/deployment.md says how to start it.
# No secret has a default, and only the API is published, on loopback.
name: menagerie-cluster

x-stores: &stores
  MENAGERIE_DATABASE_URL: postgres://menagerie@postgres/menagerie
  PGPASSWORD: ${POSTGRES_PASSWORD:?see docs/deployment.md}
  MENAGERIE_BLOB_URL: s3://menagerie
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: menagerie
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?see docs/deployment.md}

# Each container gets a volume of its own at /data, for temporary files.
x-menagerie: &menagerie
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

x-api: &api
  <<: *menagerie
  command: [serve, --workers, "0"]
  environment:
    <<: *stores
    MENAGERIE_TOKEN: ${MENAGERIE_TOKEN:?see docs/deployment.md}
  networks: [default, stores]
  deploy:
    resources:
      limits: {memory: 2G}

services:
  api-1:
    <<: *api
    ports: ["127.0.0.1:8080:8080"]

  api-2:
    <<: *api
    ports: ["127.0.0.1:8081:8080"]

  worker:
    <<: *menagerie
    command: [worker, --workers, "1"]
    environment: *stores
    networks: [stores]
    deploy:
      replicas: 3
      resources:
        limits: {cpus: "${WORKER_CPUS:-2}", memory: "${WORKER_MEMORY:-4G}"}

  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: menagerie
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deployment.md}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]
    healthcheck:
      # By TCP, which the server that only initialises the database does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, menagerie]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  s3:
    image: docker.io/chrislusf/seaweedfs:4.18
    # Its master, volume server and filer ask for no key, so they listen inside the container alone.
    command:
      - server
      - -ip=127.0.0.1
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: menagerie
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?see docs/deployment.md}
    volumes: ["s3:/data"]
    networks: [stores]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  bucket:
    image: docker.io/chrislusf/seaweedfs:4.18
    network_mode: service:s3
    entrypoint: [sh, -c]
    command:
      - >-
        ask() { echo "$$1" | weed shell -master=127.0.0.1:9333 -filer=127.0.0.1:8888; };
        until ask s3.bucket.list | grep -w menagerie; do ask "s3.bucket.create -name menagerie"; sleep 1; done
    depends_on:
      s3: {condition: service_healthy}

networks:
  stores:
    internal: true

volumes:
  postgres:
  s3:

# docker compose up --build --scale worker=3     (add --profile gpu for a GPU worker)
name: actune

x-environment: &environment
  ACTUNE_HOME: /state
  ACTUNE_DATA_DIR: /data
  ACTUNE_STORAGE: /storage
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN_PATH: /secrets/ray-token

x-database: &database
  ACTUNE_DATABASE_URL: postgresql://actune@postgres:5432/actune
  PGPASSFILE: /secrets/pgpass

x-actune: &actune
  build: .
  init: true
  restart: unless-stopped
  shm_size: 1gb

x-worker: &worker
  <<: *actune
  environment: *environment
  volumes: [secrets:/secrets:ro, storage:/storage, "${ACTUNE_DATA:-data}:/data", cache:/state]
  command: >-
    actune ray start --block --address=ray-head:6379 --object-store-memory=200000000
    --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0 --num-cpus=${ACTUNE_WORKER_CPUS:-2}
  depends_on: {ray-head: {condition: service_healthy}}
  healthcheck: &ray-health
    test: [CMD, ray, health-check, --address=ray-head:6379]
    interval: 10s
    timeout: 10s
    start_period: 40s

services:
  secrets:
    build: .
    command: actune secrets /secrets
    volumes: [secrets:/secrets]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment: {POSTGRES_USER: actune, POSTGRES_PASSWORD_FILE: /secrets/db-password}
    volumes: [secrets:/secrets:ro, database:/var/lib/postgresql/data]
    depends_on: {secrets: {condition: service_completed_successfully}}
    healthcheck:
      test: [CMD, pg_isready, --host=postgres, --port=5432, --username=actune]
      interval: 5s
      start_period: 30s

  ray-head:
    <<: *actune
    environment: {<<: [*environment, *database]}
    volumes: [secrets:/secrets:ro, storage:/storage]
    command: >-
      actune ray start --block --head --port=6379 --dashboard-host=0.0.0.0 --dashboard-port=8265 --num-cpus=0
      --ray-client-server-port=10001 --object-store-memory=200000000
      --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0
    ports: ["127.0.0.1:8265:8265"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck: *ray-health

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: >-
      actune ray start --block --address=ray-head:6379 --object-store-memory=200000000
      --dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0 --num-cpus=${ACTUNE_GPU_WORKER_CPUS:-8}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  api:
    <<: *actune
    environment:
      <<: [*environment, *database]
      ACTUNE_RAY_ADDRESS: http://ray-head:8265
      ACTUNE_DASHBOARD_URL: http://127.0.0.1:8265
    volumes: [secrets:/secrets:ro, storage:/storage, "${ACTUNE_DATA:-data}:/data", api:/state]
    command: actune serve --host=0.0.0.0 --no-link --port=8000
    ports: ["127.0.0.1:8000:8000"]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz').raise_for_status()"]
      interval: 10s
      start_period: 30s

volumes: {api: {}, cache: {}, data: {}, database: {}, secrets: {}, storage: {}}

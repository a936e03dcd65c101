# camoflow for a team, on one host. docs/operations.md lists the variables; none has a default.
name: camoflow

x-quiet: &quiet
  DO_NOT_TRACK: "1"
  FIFTYONE_DO_NOT_TRACK: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set S3_ACCESS_KEY}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set S3_SECRET_KEY}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

x-mongodb: &mongodb
  FIFTYONE_DATABASE_URI: mongodb://camoflow:${MONGODB_PASSWORD:?set MONGODB_PASSWORD}@mongodb:27017/?authSource=admin

x-camoflow: &camoflow
  build: {context: ../.., dockerfile: infra/deploy/Dockerfile}
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: camoflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      POSTGRES_DB: prefect
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/mlflow.sql}]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, camoflow], interval: 5s, retries: 20}

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -dir=/data -s3 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  bucket:
    <<: *camoflow
    restart: on-failure
    depends_on: [s3]
    environment: *s3
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "camoflow" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="camoflow")

  mongodb:
    image: mongo:8.0
    restart: unless-stopped
    environment:
      MONGO_INITDB_ROOT_USERNAME: camoflow
      MONGO_INITDB_ROOT_PASSWORD: ${MONGODB_PASSWORD:?set MONGODB_PASSWORD}
    ports: ["127.0.0.1:27017:27017"]
    volumes: ["mongodb:/data/db"]

  prefect:
    <<: *camoflow
    command: prefect server start --host 0.0.0.0
    depends_on: {postgres: {condition: service_healthy}}
    environment:
      <<: *quiet
      # Leases must outlive the container, as the slots that they free are counted in the database.
      # /workspace is the folder that the image's user may write to; here a volume of the server's own lies on it.
      PREFECT_HOME: /workspace/prefect
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://camoflow:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: camoflow:${PREFECT_PASSWORD:?set PREFECT_PASSWORD}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_V2_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/workspace"]

  mlflow:
    <<: *camoflow
    command: >-
      mlflow server --host 0.0.0.0 --workers 2 --artifacts-destination s3://camoflow/mlflow
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    depends_on: {postgres: {condition: service_healthy}}
    environment:
      <<: [*quiet, *s3]
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://camoflow:${POSTGRES_PASSWORD:?}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]

  fiftyone:
    <<: *camoflow
    command: python -m camoflow.infra.viewer.app --address 0.0.0.0 --port 5151
    depends_on: [mongodb]
    environment:
      <<: [*quiet, *mongodb]
    ports: ["127.0.0.1:5151:5151"]
    # The App shows files from the worker's cache.
    volumes: ["workspace:/workspace:ro"]

  worker:
    <<: *camoflow
    command: prefect worker start --pool camoflow --type process
    depends_on:
      bucket: {condition: service_completed_successfully}
      mlflow: {condition: service_started}
      mongodb: {condition: service_started}
      prefect: {condition: service_started}
    # Abandoned runs are recognised by their host's name, which must outlive the container.
    hostname: camoflow-worker
    shm_size: 8gb  # several GPUs exchange gradients through it, and Docker gives only 64 MB
    environment:
      <<: [*quiet, *s3, *mongodb]
      CAMOFLOW_STORE: s3://camoflow/store
      MLFLOW_TRACKING_URI: http://mlflow:5000
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: camoflow:${PREFECT_PASSWORD:?}
      PREFECT_CLIENT_RETRY_EXTRA_CODES: "500"
      PREFECT_CLIENT_MAX_RETRIES: "7"
    volumes: ["workspace:/workspace", "${RECIPES:?set RECIPES to the folder of your recipes}:/recipes:ro"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes:
  mongodb:
  postgres:
  prefect:
  s3:
  workspace:

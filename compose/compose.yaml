# A whole stack on one machine, for development. See docs/compose.md.
name: chronograph

x-environment: &environment
  CHRONOGRAPH_URL: kafka://kafka:19092
  CHRONOGRAPH_SCHEMA_REGISTRY: http://schema-registry:8081
  CHRONOGRAPH_CONNECT: http://connect:8083

x-probing: &probing
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 120s

x-chronograph: &chronograph
  build:
    context: ..
    dockerfile: compose/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    kafka:
      condition: service_healthy

x-worker: &worker
  <<: *chronograph
  command: [chronograph, worker, "/graph/${GRAPH_FILE:-shop.py}", --web-port, "6066", --web-bind, 0.0.0.0]
  environment: *environment
  volumes:
    - ${GRAPH_FOLDER:-../examples}:/graph:ro
  healthcheck:
    <<: *probing
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/ready')"]

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Otherwise an early producer creates a graph's commands with one partition, kept for a week.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *probing
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  schema-registry:
    image: confluentinc/cp-schema-registry:8.1.1
    restart: unless-stopped
    depends_on:
      kafka:
        condition: service_healthy
    environment:
      SCHEMA_REGISTRY_HOST_NAME: schema-registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:19092
      SCHEMA_REGISTRY_KAFKASTORE_TOPIC_REPLICATION_FACTOR: "1"
    ports:
      - 127.0.0.1:8081:8081
    healthcheck:
      <<: *probing
      # Bash alone, so that it does not matter which tools the image has.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/8081 && printf 'GET /subjects HTTP/1.0\r\n\r\n' >&3 && read -r _ status _ <&3 && [ "$$status" = 200 ]

  connect:
    <<: *chronograph
    command: [chronograph, connect, worker, --port, "8083", --bind, 0.0.0.0, --log, /data/connect.log]
    environment:
      <<: *environment
      CONNECT_SECRET_POSTGRES: ${CONNECT_SECRET_POSTGRES:-}
    ports:
      - 127.0.0.1:8083:8083
    volumes:
      - files:/data
    healthcheck:
      <<: *probing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8083/health')"]

  worker-1:
    <<: *worker
    ports:
      - 127.0.0.1:6066:6066

  worker-2:
    <<: *worker
    ports:
      - 127.0.0.1:6067:6066

  jupyter:
    <<: *chronograph
    command: [jupyter, lab, --no-browser, --ip, 0.0.0.0, --port, "8888", --notebook-dir, /notebooks]
    environment:
      <<: *environment
      JUPYTER_TOKEN: ${JUPYTER_TOKEN:?put a long random JUPYTER_TOKEN in compose/.env}
    ports:
      - 127.0.0.1:8888:8888
    volumes:
      - notebooks:/notebooks
      - files:/data
      - ${GRAPH_FOLDER:-../examples}:/graph:ro
    healthcheck:
      <<: *probing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8888/api')"]

volumes:
  kafka:
  files:
  notebooks:

# The runtime and its database. docs/deployment.md covers the profiles and the docker-compose.*.yml files.
name: synedrix-agent-runtime

services:
  langgraph-agent:
    build: .
    image: synedrix-agent-runtime
    restart: unless-stopped
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than SHUTDOWN_TIMEOUT_MS (45 s), so that calls in flight can finish.
    stop_grace_period: 60s
    # Every setting, and every variable that the registry reads, comes from .env.
    env_file:
      - path: .env
        required: false
    environment:
      # These four are fixed, whatever .env says for running outside a container.
      HOST: 0.0.0.0
      PORT: "8765"
      GRAPHS_DIR: /app/graphs
      DATABASE_URL: postgres://synedrix:${POSTGRES_PASSWORD:?add it to .env, made with openssl rand -hex 24}@agent-postgres:5432/synedrix
      API_KEYS: >-
        ${API_KEYS:?add it to .env as a JSON list of keys, each with a name, roles and a secret made with
        openssl rand -hex 32. docs/deployment.md has a command that writes it}
      # Blanked, because env_file would hand the runtime and its graph files these secrets of other services.
      LITELLM_OPENAI_API_KEY: ""
      LITELLM_ANTHROPIC_API_KEY: ""
      LITELLM_GEMINI_API_KEY: ""
      SEARXNG_SECRET: ""
      # Named here so that the shell can set them too.
      LITELLM_BASE_URL:
      LITELLM_API_KEY:
      LITELLM_MODEL:
      OLLAMA_BASE_URL:
      OLLAMA_MODEL:
      VLLM_BASE_URL:
      SEARXNG_URL:
      QDRANT_URL:
      EMBEDDINGS_BASE_URL:
      SUPABASE_URL:
    volumes:
      - ./graphs:/app/graphs:ro
    ports:
      - ${PUBLISH_ADDRESS:-127.0.0.1}:8765:8765
    networks: [synedrix_core, database]
    depends_on:
      agent-postgres:
        condition: service_healthy

  # Not named `postgres`: a stack that this one joins is likely to have one of those.
  agent-postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: synedrix
      POSTGRES_DB: synedrix
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?add it to .env, made with openssl rand -hex 24}
    volumes:
      - postgres-data:/var/lib/postgresql/data
    networks: [database]
    healthcheck:
      # Over TCP, because the server that runs during first set-up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=synedrix, --dbname=synedrix]
      interval: 5s
      timeout: 3s
      retries: 12

  litellm:
    profiles: [litellm]
    # Keep this pinned. Releases 1.82.7 and 1.82.8 were malicious.
    image: ${LITELLM_IMAGE:-ghcr.io/berriai/litellm:v1.96.2}
    restart: unless-stopped
    # Checked here because Compose would demand a required variable even with the profile off.
    entrypoint:
      - sh
      - -c
      - >-
        : "$${LITELLM_MASTER_KEY:?add LITELLM_API_KEY to .env, made of sk- and the output of openssl rand -hex 24}";
        exec litellm --config /etc/litellm.yaml --port 4000
    environment:
      LITELLM_MASTER_KEY: ${LITELLM_API_KEY:-}
      # Under other names in .env: given OPENAI_API_KEY, the runtime could fall back past the proxy and its budgets.
      OPENAI_API_KEY: ${LITELLM_OPENAI_API_KEY:-}
      ANTHROPIC_API_KEY: ${LITELLM_ANTHROPIC_API_KEY:-}
      GEMINI_API_KEY: ${LITELLM_GEMINI_API_KEY:-}
    volumes:
      - ./deploy/litellm.yaml:/etc/litellm.yaml:ro
    networks: [synedrix_core]

  ollama:
    profiles: [ollama]
    image: &ollama-image ${OLLAMA_IMAGE:-ollama/ollama:0.33.3}
    restart: unless-stopped
    environment:
      # A cloud model would leave the machine through this local port.
      OLLAMA_NO_CLOUD: "1"
      # Ollama silently drops what does not fit, and its default can be as low as 4,096 tokens.
      OLLAMA_CONTEXT_LENGTH: ${OLLAMA_CONTEXT_LENGTH:-32768}
    volumes:
      - ollama-models:/root/.ollama
    networks: [synedrix_core]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      timeout: 3s
      retries: 12

  ollama-pull:
    profiles: [ollama]
    image: *ollama-image
    command: [pull, "${OLLAMA_MODEL:-qwen3:8b}"]
    environment:
      OLLAMA_HOST: http://ollama:11434
    networks: [synedrix_core]
    depends_on:
      ollama:
        condition: service_healthy

  searxng:
    profiles: [searxng]
    # Not pinned: its search engines stop working within months of a release.
    image: ${SEARXNG_IMAGE:-searxng/searxng:latest}
    restart: unless-stopped
    environment:
      SEARXNG_SECRET:
    volumes:
      - ./deploy/searxng.yml:/etc/searxng/settings.yml:ro
    networks: [synedrix_core]

networks:
  synedrix_core:
    name: synedrix_core
  database:
    internal: true

volumes:
  postgres-data:
  ollama-models:

# The runtime, its database and Ollama, with no route out. Pull the model first: see docs/deployment.md.
#   docker compose -f docker-compose.yml -f docker-compose.air-gapped.yml up -d
services:
  langgraph-agent:
    environment:
      DEPLOYMENT_MODE: air-gapped
      OLLAMA_BASE_URL: http://ollama:11434/v1
      OLLAMA_CONTEXT_LENGTH: ${OLLAMA_CONTEXT_LENGTH:-32768}
    # Docker publishes no port from an internal network. Callers join the network instead.
    ports: !reset []
    depends_on:
      ollama:
        condition: service_healthy

  ollama:
    profiles: !reset []

networks:
  synedrix_core:
    # A name of its own, so that an existing network with a route out is never taken for it.
    name: synedrix_air_gapped
    internal: true

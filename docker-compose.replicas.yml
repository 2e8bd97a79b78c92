# Several replicas, all reached as langgraph-agent:8765 on synedrix_core.
#   docker compose -f docker-compose.yml -f docker-compose.replicas.yml up -d
services:
  langgraph-agent:
    deploy:
      replicas: ${REPLICAS:-3}
    # They cannot share one port of the host.
    ports: !reset []

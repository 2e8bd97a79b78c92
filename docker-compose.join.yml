# Joins a synedrix_core network that another stack made.
#   docker compose -f docker-compose.yml -f docker-compose.join.yml up -d
networks:
  synedrix_core:
    external: true

# Uses the PostgreSQL in DATABASE_URL, such as Supabase's, and starts none.
#   docker compose -f docker-compose.yml -f docker-compose.external-database.yml up -d
services:
  langgraph-agent:
    environment:
      DATABASE_URL: ${DATABASE_URL:?add it to .env, as postgres://user:password@host:5432/database}
    depends_on:
      agent-postgres: !reset null

  agent-postgres: !reset null

# Any Debian image with Node 24, npm and a user 1000 will do.
ARG BASE=docker.io/library/node:24-bookworm-slim

FROM ${BASE} AS build
# The path of a CA bundle mounted for the build, where npm is reached through a private CA.
ARG NODE_EXTRA_CA_CERTS
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src ./src
COPY scripts/write-empty-cluster.mjs ./scripts/
# TypeScript is also an optional peer of a dependency, so omitting only `dev` would keep it.
RUN npm run build && npm prune --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund

FROM ${BASE}
# REQUIRE_STORAGE: without DATABASE_URL or DATA_DIR, runs would vanish with the container.
ENV NODE_ENV=production HOST=0.0.0.0 REQUIRE_STORAGE=true
WORKDIR /app
# The code stays root's, so the service cannot change it. /data is for DATA_DIR.
RUN install -d -o 1000 -g 1000 /data
COPY --from=build /app/node_modules ./node_modules
COPY package.json LICENSE openapi.yaml ./
COPY bin ./bin
COPY migrations ./migrations
COPY console ./console
COPY graphs ./graphs
COPY templates ./templates
COPY --from=build /app/dist ./dist
# `node`, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8765
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s --retries=3 \
  CMD ["node", "-e", "fetch('http://127.0.0.1:' + (process.env.PORT || 8765) + '/readyz').then((reply) => process.exit(reply.ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["node", "bin/synedrix-runtime.js"]
CMD ["serve"]

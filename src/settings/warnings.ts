import type { Settings } from "./settings.ts";
import type { Variables } from "./variables.ts";

/** Node reads these as it starts, before any program can load `.env`. */
const READ_BY_NODE = ["NODE_EXTRA_CA_CERTS", "NODE_OPTIONS", "NODE_TLS_REJECT_UNAUTHORIZED", "NODE_USE_SYSTEM_CA"];
const PROXY_VARIABLES = ["HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"];
/** Port 6543 is the transaction pooler, which takes far more clients. */
const SUPABASE_SESSION_POOLER = /\.pooler\.supabase\.com(:5432)?([/?]|$)/i;

/** Lines of `.env` that other programs would act on, and that do nothing here. */
export function ignoredLineWarnings(variables: Variables): string[] {
  const inDotEnv = (names: string[], message: string) =>
    names.filter((name) => variables.isInDotEnv(name)).map((name) => variables.describe(name, message));
  return [
    ...inDotEnv(READ_BY_NODE, "has no effect in .env. Set it in the environment that starts Node, such as the shell."),
    ...inDotEnv(
      variables.isSet("OUTBOUND_PROXY") ? [] : PROXY_VARIABLES,
      "is not used for the runtime's own requests. Set OUTBOUND_PROXY to send them through a proxy.",
    ),
  ];
}

export function poolerWarnings(variables: Variables, { databaseUrl = "" }: Pick<Settings, "databaseUrl">): string[] {
  if (!SUPABASE_SESSION_POOLER.test(databaseUrl) || variables.isSet("DATABASE_POOL_SIZE")) return [];
  return [
    "DATABASE_URL is Supabase's session pooler, which often takes only 15 clients, and one replica can need nearly all. " +
      "Set DATABASE_POOL_SIZE so that every replica fits: docs/deployment.md gives the sum.",
  ];
}

import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { DatabaseUnavailable, type Queryable } from "./database.ts";

const OLDEST_MAJOR_VERSION = 15;
const RETRY_MS = 250;

/** Waiting will not mend these errors, which are recognised by their code and message. */
const HINTS: [error: RegExp, hint: string][] = [
  [/ALTNAME/, "Use the host name on the server's certificate in DATABASE_URL, or sslmode=verify-ca."],
  [/CERT|UNABLE_TO_VERIFY/, "Set DATABASE_CA_CERT to the certificate of the CA that signed the server's."],
  [/does not support SSL/, "Turn TLS on at the server, or put sslmode=disable in DATABASE_URL."],
  [/no encryption|SSL (is )?required/, "Add sslmode=require to DATABASE_URL, or allow this client in pg_hba.conf."],
  [/^28|SASL|authentication failed/, "Check the user and password in DATABASE_URL."],
  [/^3D000|no such database/, "Create the database, or correct its name in DATABASE_URL."],
  [/^42501/, "Grant the user in DATABASE_URL the right to connect to the database."],
  [/^ERR_(OSSL|SSL)/, "Check DATABASE_CA_CERT and the TLS settings in DATABASE_URL."],
];

interface ServerFacts {
  major: number;
  encoding: string;
}

/** Waits for a server that is still starting, and refuses one that the runtime cannot work on. */
export async function awaitUsableServer(database: Queryable, waitMs: number, log: Logger): Promise<void> {
  const { major, encoding } = await awaitFacts(database, waitMs, log);
  if (major < OLDEST_MAJOR_VERSION) {
    throw new ConfigurationError(`DATABASE_URL names PostgreSQL ${major}. Use ${OLDEST_MAJOR_VERSION} or newer.`);
  }
  if (encoding !== "UTF8") {
    throw new ConfigurationError(
      `DATABASE_URL names a database encoded in ${encoding}. Create one with ENCODING 'UTF8'.`,
    );
  }
}

async function awaitFacts(database: Queryable, waitMs: number, log: Logger): Promise<ServerFacts> {
  const deadline = performance.now() + waitMs;
  for (let attempt = 1; ; attempt++) {
    try {
      const [facts] = await database.query<ServerFacts>(
        "select current_setting('server_version_num')::int / 10000 as major, current_setting('server_encoding') as encoding",
      );
      return facts as ServerFacts;
    } catch (error) {
      if (!(error instanceof DatabaseUnavailable)) throw error;
      const cause = `${(error.cause as { code?: string }).code} ${messageOf(error.cause)}`;
      const hint = HINTS.find(([pattern]) => pattern.test(cause))?.[1];
      if (hint) throw new ConfigurationError(`${error.message}. ${hint}`);
      if (performance.now() >= deadline) {
        throw new ConfigurationError(`${error.message}. Start it, or correct the host and port in DATABASE_URL.`);
      }
      if (attempt === 1) log.warn(`${error.message}. Waiting up to ${waitMs / 1000} s for it.`);
      await sleep(RETRY_MS);
    }
  }
}

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { ConfigurationError, messageOf } from "../contract/errors.ts";

const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];
const MODE_OF_SSL_FLAG = new Map([
  ["true", "require"],
  ["1", "require"],
  ["false", "disable"],
  ["0", "disable"],
]);
const TLS_PARAMETERS = ["ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "uselibpqcompat"];

export interface PostgresAddress {
  connectionString: string;
  ssl: ConnectionOptions | false | undefined;
}

/** Moves the TLS settings out of the URL: `pg` lets any that are left there replace the `ssl` option, CA and all. */
export function postgresAddress(databaseUrl: string, caCert: string | undefined): PostgresAddress {
  const [base = "", ...query] = databaseUrl.split("?");
  // A URL for a Unix socket may have a user and no host, which the URL standard does not allow.
  const parseable = base.replace("@/", "@localhost/");
  if (!/^postgres(ql)?:\/\//.test(base) || !URL.canParse(parseable)) {
    throw new ConfigurationError(
      "DATABASE_URL must look like postgres://user:password@host:5432/database, with the password percent-encoded.",
    );
  }
  const parameters = new URLSearchParams(query.join("?"));
  const ssl = tlsOptions(parameters, caCert);
  const host = parameters.get("host") ?? new URL(parseable).hostname.replace(/^\[|\]$/g, "");
  // `pg` names no server when the host is an address, and Node would then check the certificate against "localhost".
  if (ssl && isIP(host)) ssl.host = host;
  for (const name of TLS_PARAMETERS) parameters.delete(name);
  return { connectionString: parameters.size > 0 ? `${base}?${parameters}` : base, ssl };
}

function tlsOptions(parameters: URLSearchParams, caCert: string | undefined): PostgresAddress["ssl"] {
  const flag = parameters.get("ssl");
  const mode = parameters.get("sslmode") ?? (flag === null ? undefined : (MODE_OF_SSL_FLAG.get(flag) ?? flag));
  if (mode !== undefined && !SSL_MODES.includes(mode)) {
    throw new ConfigurationError(`DATABASE_URL: sslmode must be one of ${SSL_MODES.join(", ")}.`);
  }
  if (mode === "disable") return false;
  const ca = caCert ?? readNamedFile(parameters, "sslrootcert");
  const cert = readNamedFile(parameters, "sslcert");
  if (mode === undefined && ca === undefined && cert === undefined) return undefined;
  if (mode === "verify-ca" && ca === undefined) {
    throw new ConfigurationError("DATABASE_URL: sslmode=verify-ca needs a CA. Set DATABASE_CA_CERT or sslrootcert.");
  }
  return {
    ca,
    cert,
    key: readNamedFile(parameters, "sslkey"),
    rejectUnauthorized: mode !== "no-verify",
    ...(mode === "verify-ca" && { checkServerIdentity: () => undefined }),
  };
}

function readNamedFile(parameters: URLSearchParams, name: string): string | undefined {
  const path = parameters.get(name);
  if (!path || (name === "sslrootcert" && path === "system")) return undefined;
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw new ConfigurationError(`DATABASE_URL: the file that ${name} names cannot be read (${messageOf(error)}).`);
  }
}

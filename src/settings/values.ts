import { isIP } from "node:net";
import { bareName, didYouMean, quote } from "../contract/wording.ts";

/** Reads one variable's text. Its error reads on from the variable's name, and never repeats a secret. */
export type Parser<Value> = (text: string) => Value;

export const text: Parser<string> = (value) => value;

export function wholeNumber(min: number, max: number): Parser<number> {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
    throw new Error(`must be a whole number from ${min} to ${max}, in digits only, not ${quote(value)}`);
  };
}

export const boolean: Parser<boolean> = (value) => {
  if (/^(true|yes|on|1)$/i.test(value)) return true;
  if (/^(false|no|off|0)$/i.test(value)) return false;
  throw new Error(`must be true or false, not ${quote(value)}`);
};

export function oneOf<Value extends string>(values: readonly Value[]): Parser<Value> {
  return (value) => {
    const match = values.find((candidate) => bareName(candidate) === bareName(value));
    if (match) return match;
    throw new Error(`must be one of ${values.join(", ")}, not ${quote(value)}${didYouMean(value, values)}`);
  };
}

export function listOf<Value>(parseItem: Parser<Value>): Parser<Value[]> {
  return (value) => {
    const items = value.split(/[\s,]+/).filter(Boolean);
    if (items.length === 0) throw new Error("has nothing between its commas: list something, or unset it");
    return items.map(parseItem);
  };
}

export function isHttpUrl(value: string): boolean {
  return /^https?:\/\/[^\s/]\S*$/i.test(value) && URL.canParse(value);
}

export const httpUrl: Parser<string> = (value) => {
  if (isHttpUrl(value)) return value;
  throw new Error("must be a URL that starts with http:// or https:// and has no spaces");
};

/** A URL that paths are added to. */
export const baseUrl: Parser<string> = (value) => {
  const { username, password } = new URL(httpUrl(value));
  if (username || password || /[?#]/.test(value))
    throw new Error("must have no user name, password, query or fragment");
  return value.replace(/\/+$/, "");
};

export const origin: Parser<string> = (value) => {
  const url = isHttpUrl(value) ? new URL(value) : undefined;
  if (url && url.href === `${url.origin}/` && !value.includes("*")) return url.origin;
  throw new Error("must list origins such as https://n8n.example.com:5678, each with no path and no wildcard");
};

export const proxyUrl: Parser<string> = (value) => {
  const url = isHttpUrl(value) ? new URL(value) : undefined;
  if (url?.pathname === "/" && !url.search && !url.hash) return value;
  throw new Error(
    "must look like http://proxy.example.com:3128 or http://user:password@proxy.example.com:3128, " +
      "with no path, and with any # / ? or @ in the password percent-encoded",
  );
};

/** A token is often pasted with its scheme, which would then be sent twice. */
export const bearerToken: Parser<string> = (value) => {
  const token = value.replace(/^bearer\s+/i, "");
  if (/^[!-~]+$/.test(token)) return token;
  throw new Error("travels in a header, so it must be ASCII with no spaces");
};

export const traceUrlTemplate: Parser<string> = (value) => {
  if (httpUrl(value).includes("{trace_id}")) return value;
  throw new Error("must hold {trace_id}, as in https://langfuse.example.com/trace/{trace_id}");
};

export const databaseUrl: Parser<string> = (value) => {
  // A Unix socket's URL has no host, which `URL` refuses after a user name.
  if (/^postgres(ql)?:\/\/[^#]*$/i.test(value) && URL.canParse(value.replace("@/", "@localhost/"))) return value;
  throw new Error(
    "must look like postgres://user:password@host:5432/database, with any # / ? or @ in the password percent-encoded",
  );
};

export const certificate: Parser<string> = (value) => {
  if (value.includes("-----BEGIN CERTIFICATE-----")) return value.replaceAll("\\n", "\n");
  throw new Error("must be a PEM certificate (-----BEGIN CERTIFICATE-----). For a path, use DATABASE_CA_CERT_FILE");
};

export const host: Parser<string> = (value) => {
  const bare = value.replace(/^\[(.*)\]$/, "$1").toLowerCase();
  if (isIP(bare) || /^[\w.-]+$/.test(bare)) return bare;
  throw new Error("must be an address or a name with no scheme or port, such as 127.0.0.1 or 0.0.0.0");
};

export const localHost: Parser<string> = (value) => {
  const [address = "", bits, ...rest] = value.split("/");
  const version = isIP(address.replace(/^\[(.*)\]$/, "$1"));
  const isName = /^(\*?\.)?[\w-]+(\.[\w-]+)*\.?$/.test(value) && !/^[\d.]+$/.test(value);
  const fitsAddress = bits === undefined || (/^\d+$/.test(bits) && Number(bits) <= (version === 4 ? 32 : 128));
  if (isName || (version !== 0 && fitsAddress && rest.length === 0)) return value.toLowerCase();
  throw new Error(
    "must list names (ollama), suffixes (.internal), addresses and CIDRs (10.0.0.0/8), with no scheme or port",
  );
};

import dns from "node:dns";
import { isIP, type LookupFunction } from "node:net";
import { buildConnector } from "undici";
import { OutboundError } from "./http.ts";
import type { LocalHosts } from "./local-hosts.ts";

/** With a time-out of its own, a host that drops packets counts as `unsent`, and a fallback gets its turn. */
export const CONNECT_TIMEOUT_MS = 15_000;

export type Connector = buildConnector.connector;

export function connectorToAnyHost(): Connector {
  return buildConnector({ timeout: CONNECT_TIMEOUT_MS });
}

/** The socket is handed the very addresses that were checked, so a name cannot resolve differently in between. */
export function connectorToLocalHosts(localHosts: LocalHosts): Connector {
  const connect = buildConnector({ timeout: CONNECT_TIMEOUT_MS, lookup: localLookup(localHosts) });
  return (options, callback) => {
    // A socket makes no lookup for a literal address.
    if (isIP(options.hostname) && !localHosts.hasAddress(options.hostname)) callback(blocked(options.hostname), null);
    else connect(options, callback);
  };
}

export async function locate(localHosts: LocalHosts, hostname: string): Promise<"local" | "outside" | "unresolved"> {
  if (isIP(hostname)) return localHosts.hasAddress(hostname) ? "local" : "outside";
  if (localHosts.hasName(hostname)) return "local";
  const error = await new Promise((resolve) => localLookup(localHosts)(hostname, {}, resolve));
  if (!error) return "local";
  return error instanceof OutboundError ? "outside" : "unresolved";
}

function localLookup(localHosts: LocalHosts): LookupFunction {
  return (hostname, options, callback) => {
    dns.lookup(hostname, { ...options, all: true }, (error, found) => {
      if (error) return callback(error, []);
      const local = localHosts.hasName(hostname)
        ? found
        : found.filter(({ address }) => localHosts.hasAddress(address));
      const [first] = local;
      if (!first) callback(blocked(hostname), []);
      else if (options.all) callback(null, local);
      else callback(null, first.address, first.family);
    });
  };
}

function blocked(host: string): OutboundError {
  return new OutboundError("blocked", host, `${host} is not a local address; if it is yours, add it to LOCAL_HOSTS`);
}

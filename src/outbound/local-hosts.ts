import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { ConfigurationError } from "../contract/errors.ts";

/** Link-local ranges are left out on purpose: cloud metadata services live there. */
const DEFAULT_LOCAL_HOSTS = ["127.0.0.0/8", "::1", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
const HOST_NAME = /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
/** A URL parser reads such a name as an IPv4 address, so it is a mistyped address. */
const ENDS_IN_NUMBER = /(^|\.)(\d+|0x[0-9a-f]*)$/;
const IPV4_MAPPED_PREFIX_BITS = 96;

type Range = [address: ipaddr.IPv4 | ipaddr.IPv6, bits: number];

export interface LocalHosts {
  /** Whether the operator vouches for this name, wherever it resolves. */
  hasName(hostname: string): boolean;
  hasAddress(address: string): boolean;
}

export function parseLocalHosts(entries: readonly string[] = DEFAULT_LOCAL_HOSTS): LocalHosts {
  const ranges: Range[] = [];
  const names = new Set<string>();
  const suffixes: string[] = [];
  for (const entry of entries) {
    const text = canonicalName(entry.trim());
    const range = parseRange(text);
    const name = text.replace(/^\*?\./, "");
    if (range) ranges.push(range);
    else if (!HOST_NAME.test(name) || ENDS_IN_NUMBER.test(name)) throw badEntry(entry);
    else if (name === text) names.add(name);
    else suffixes.push(`.${name}`);
  }
  return {
    hasName(hostname) {
      const name = canonicalName(hostname);
      return names.has(name) || suffixes.some((suffix) => name.endsWith(suffix));
    },
    hasAddress(text) {
      if (!ipaddr.isValid(text)) return false;
      const address = ipaddr.process(text);
      return ranges.some(([base, bits]) => base.kind() === address.kind() && address.match(base, bits));
    },
  };
}

export function withoutBrackets(hostname: string): string {
  return hostname.replace(/^\[(.*)\]$/, "$1");
}

function canonicalName(name: string): string {
  return name.toLowerCase().replace(/\.$/, "");
}

function parseRange(text: string): Range | undefined {
  const [, host = "", prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const literal = withoutBrackets(host);
  if (!isIP(literal) || !ipaddr.isValid(literal)) return undefined;
  const address = ipaddr.parse(literal);
  const width = address.kind() === "ipv4" ? 32 : 128;
  const bits = prefix === undefined ? width : Number(prefix);
  if (bits > width) return undefined;
  const isMapped = address instanceof ipaddr.IPv6 && address.isIPv4MappedAddress() && bits >= IPV4_MAPPED_PREFIX_BITS;
  return isMapped ? [address.toIPv4Address(), bits - IPV4_MAPPED_PREFIX_BITS] : [address, bits];
}

function badEntry(entry: string): ConfigurationError {
  // A URL pasted here may hold a credential or a query.
  const shown = /[@?]/.test(entry) ? "a URL" : JSON.stringify(entry.slice(0, 100));
  return new ConfigurationError(
    `LOCAL_HOSTS has ${shown}, which is not a name (ollama), a suffix (.corp), an address or a range (10.0.0.0/8). ` +
      "Leave out any scheme, port or path.",
  );
}

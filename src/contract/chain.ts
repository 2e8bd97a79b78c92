import { hash } from "node:crypto";
import type { JsonObject } from "./json.ts";

/** What stays of an event when its content is erased. `time` is in epoch milliseconds. */
export interface Link {
  seq: number;
  type: string;
  time: number;
  digest: string;
}

/** The chain starts from the run's own id, so that one run's log cannot stand in for another's. */
export function chainStart(runId: string): string {
  return `sha256:${hash("sha256", runId)}`;
}

export function chainHash(previous: string, link: Link): string {
  return `sha256:${hash("sha256", `${previous} ${link.seq} ${link.type} ${link.time} ${link.digest}`)}`;
}

/** Covers what an event does not show: the runtime's notes on it, and the state stored with it. */
export function hiddenDigest(salt: string, detail: JsonObject | undefined, state: string): string {
  if (detail === undefined && state === "") return "";
  return hash("sha256", `${salt}${JSON.stringify(detail ?? null)}${state}`, "base64url");
}

/** The salt is erased with the content, after which a guess at the content cannot be tested against the digest. */
export function eventDigest(salt: string, link: Omit<Link, "digest">, data: JsonObject, hidden: string): string {
  return hash("sha256", `${salt}${JSON.stringify([link.seq, link.type, link.time, data, hidden])}`, "base64url");
}

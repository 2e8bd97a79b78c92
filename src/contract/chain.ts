import { hash } from "node:crypto";
import type { JsonObject } from "./json.ts";

/** What stays of an event when its content is erased. `time` is in epoch milliseconds. */
export interface Link {
  seq: number;
  type: string;
  time: number;
  digest: string;
}

/** An object or its JSON. A writer has the JSON already, and a large input is slow to serialise again. */
export type Content = JsonObject | string;

export function jsonOf(content: Content): string {
  return typeof content === "string" ? content : JSON.stringify(content);
}

/** The chain starts from the run's own id, so that one run's log cannot stand in for another's. */
export function chainStart(runId: string): string {
  return `sha256:${hash("sha256", runId)}`;
}

export function chainHash(previous: string, link: Link): string {
  return `sha256:${hash("sha256", `${previous} ${link.seq} ${link.type} ${link.time} ${link.digest}`)}`;
}

/** Covers what an event does not show: the runtime's notes on it, and the state stored with it. */
export function hiddenDigest(salt: string, detail: Content | undefined, state: string): string {
  if (detail === undefined && state === "") return "";
  return hash("sha256", `${salt}${jsonOf(detail ?? "null")}${state}`, "base64url");
}

/** The salt is erased with the content, after which a guess at the content cannot be tested against the digest. */
export function eventDigest(salt: string, link: Omit<Link, "digest">, data: Content, hidden: string): string {
  const members = `${link.seq},${JSON.stringify(link.type)},${link.time},${jsonOf(data)},${JSON.stringify(hidden)}`;
  return hash("sha256", `${salt}[${members}]`, "base64url");
}

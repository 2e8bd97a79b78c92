import type { Approval } from "../contract/envelope.ts";
import { type Json, stringifyJson } from "../contract/json.ts";
import { clip } from "../contract/wording.ts";

const MAX_SHOWN_LENGTH = 200;

/** A value on one short line. */
export function brief(value: unknown): string {
  return clip(stringifyJson(value) ?? "nothing", MAX_SHOWN_LENGTH);
}

export function describeCall({ tool, arguments: args }: { tool: string | null; arguments: Json }): string {
  return `${brief(tool).replace(/^"([\w.-]+)"$/, "$1")} ${brief(args)}`;
}

export function describeApproval(approval: Approval): string {
  if (approval.tool !== null) return describeCall(approval);
  return approval.node === null ? `the ${approval.kind}` : `the node ${approval.node}`;
}

/** Two long texts, each from just before the place where they part. */
export function fromFirstDifference(first: string, second: string): [string, string] {
  let at = 0;
  while (at < first.length && first[at] === second[at]) at += 1;
  const start = at < MAX_SHOWN_LENGTH / 2 ? 0 : at - MAX_SHOWN_LENGTH / 5;
  const tail = (text: string) => brief(start === 0 ? text : `…${text.slice(start)}`);
  return [tail(first), tail(second)];
}

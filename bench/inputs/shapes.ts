import { randomBytes } from "node:crypto";
import { attached, samplePng } from "../../test/support/sample-files.ts";

/** The JSON members that give an invocation about this many bytes of one shape. */
type Shape = (bytes: number) => string;

const DEPTH = 40;

function joined(bytes: number, item: (index: number) => string): string {
  const items: string[] = [];
  for (let length = 0; length < bytes; length += (items.at(-1)?.length ?? 0) + 1) items.push(item(items.length));
  return items.join();
}

/** 3.9 MB of these are 190,000 rows. */
export const rows = (bytes: number) => `[${joined(bytes, (index) => `{"id":${index},"v":"a"}`)}]`;
const words = (bytes: number) => joined(bytes, () => ` ${randomBytes(4).toString("hex")}`);
const nested = (index: number) => `${'{"a":['.repeat(DEPTH / 2)}${index}${"]}".repeat(DEPTH / 2)}`;

export const SHAPES = {
  rows: (bytes) => `"input":${rows(bytes)}`,
  "one string": (bytes) => `"input":"${words(bytes)}"`,
  "many keys": (bytes) => `"input":{${joined(bytes, (index) => `"key${index}":${index}`)}}`,
  "deep nesting": (bytes) => `"input":[${joined(bytes, nested)}]`,
  "empty objects": (bytes) => `"input":[${joined(bytes, () => "{}")}]`,
  "big numbers": (bytes) => `"input":[${joined(bytes, (index) => `187345092175${1_000_000 + index}`)}]`,
  metadata: (bytes) => `"input":"Go.","metadata":{"rows":${rows(bytes)}}`,
  untrusted_input: (bytes) => `"input":"Go.","untrusted_input":${rows(bytes)}`,
  "trusted rows": (bytes) => `"agent_id":"trusting","untrusted_input":"Hi.","input":["bo@example.com",${rows(bytes)}]`,
  "trusted words": (bytes) => `"agent_id":"trusting","untrusted_input":"Hi.","input":"${words(bytes)} bo@example.com"`,
  "rows, graph file": (bytes) => `"agent_id":"graph","input":${rows(bytes)}`,
  "rows, three voters": (bytes) => `"agent_id":"panel","execution_pattern":"consensus","input":${rows(bytes)}`,
  attachment: (bytes) =>
    `"input":"Go.","attachments":[${JSON.stringify(attached(samplePng(2 * Math.floor(bytes * 0.375))))}]`,
} satisfies Record<string, Shape>;

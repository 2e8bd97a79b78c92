import { decodeText } from "../contract/decode-text.ts";
import { messageOf } from "../contract/errors.ts";
import { isJsonObject, type Json, type JsonObject, MAX_JSON_DEPTH, parseJson } from "../contract/json.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { fileErrorOf } from "../settings/environment.ts";
import { UsageError } from "./exit.ts";

export function choice<Name extends string>(option: string, text: string, names: readonly Name[]): Name {
  const name = names.find((one) => one === text);
  if (name) return name;
  throw new UsageError(`${option} takes ${names.join(", ")}, not ${quote(text)}${didYouMean(text, names)}.`);
}

export function jsonIn(option: string, text: string): Json {
  const value = parseJson(text);
  if (value !== undefined) return value;
  throw new UsageError(
    `${option} must be JSON, nested at most ${MAX_JSON_DEPTH} deep. In a shell, quote it: '{"ids":["a1"]}' or '"text"'.`,
  );
}

export function objectIn(option: string, text: string): JsonObject {
  const value = jsonIn(option, text);
  if (isJsonObject(value)) return value;
  throw new UsageError(`${option} must be a JSON object.`);
}

/** All of a file or of standard input, however a shell or an editor encoded it. */
export async function readText(name: string, source: AsyncIterable<Buffer>, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of source) {
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(`is over ${maxBytes} bytes`);
      chunks.push(chunk);
    }
    return decodeText(Buffer.concat(chunks));
  } catch (error) {
    throw new UsageError(`${name}: ${"code" in Object(error) ? fileErrorOf(error) : messageOf(error)}.`);
  }
}

/** The first items of a list, and whether it has more. */
export async function firstOf<Item>(items: AsyncIterable<Item>, limit: number) {
  const first: Item[] = [];
  for await (const item of items) {
    if (first.length === limit) return { items: first, hasMore: true };
    first.push(item);
  }
  return { items: first, hasMore: false };
}

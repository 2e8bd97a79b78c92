import { decodeText, EncodingError, withoutBom } from "./decode-text.ts";
import { messageOf, Refusal } from "./errors.ts";
import { markNumbers } from "./exact-numbers.ts";
import { type Json, MAX_JSON_DEPTH } from "./json.ts";
import { MAX_WEIGHT, overweight, WEIGHT_PER_BYTE, WEIGHT_PER_VALUE } from "./weight.ts";

const MAX_EXTRA_ENCODINGS = 2;
/** No body of 4 MiB can pass this. It keeps a larger one from filling the heap as it is parsed. */
const MAX_VALUES = 2 ** 21;
const JSON_HINT =
  "JSON has no comments, trailing commas, code fences or NaN. " +
  'In n8n, an expression that comes out empty or holds quotes or line breaks also breaks it: choose "Using Fields Below", ' +
  "or write each value as {{ JSON.stringify($json.value ?? null) }} with no quotes around it.";

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, COMMA] = Buffer.from('"\\[]{},');
const [ZERO, NINE] = [0x30, 0x39];
/** A number of this many digits is held as an object with a string, which is as heavy as three more values. */
const LONG_DIGITS = 16;
const LONG_NUMBER_WEIGHT = 3 * WEIGHT_PER_VALUE;

/** What was learnt of a body as it was read, so that nobody need walk it to find out. It is within `MAX_JSON_DEPTH`. */
interface Shape {
  weight: number;
  mayHoldLongNumbers: boolean;
}

const shapes = new WeakMap<object, Shape>();

export function shapeOf(body: unknown): Shape | undefined {
  return shapes.get(body as object);
}

/** The JSON in a request's body, however it was encoded. Throws a `Refusal`. */
export function readBody(raw: Buffer | string): Json {
  let value = parse(typeof raw === "string" ? withoutBom(raw) : decode(raw));
  for (let round = 0; round < MAX_EXTRA_ENCODINGS && typeof value === "string" && /^\s*[{"]/.test(value); round++) {
    value = parse(value.trim());
  }
  return value;
}

export function tooDeep(): Refusal {
  return new Refusal(
    "too_large",
    `The body is nested more than ${MAX_JSON_DEPTH} deep. Flatten it, or send it as text.`,
  );
}

function decode(raw: Buffer): string {
  try {
    return decodeText(raw);
  } catch (error) {
    if (!(error instanceof EncodingError)) throw error;
    throw invalid(`The body is not valid UTF-8 (line ${error.line}). Encode it as UTF-8.`);
  }
}

function parse(text: string): Json {
  const weight = weigh(text);
  try {
    const marked = markNumbers(text);
    const value = (marked === text ? JSON.parse(text) : parseMarked(marked, text)) as Json;
    if (typeof value === "object" && value !== null) shapes.set(value, { weight, mayHoldLongNumbers: marked !== text });
    return value;
  } catch (error) {
    if (text.trim() === "") throw invalid('The body is empty. Send a JSON object; in n8n, turn on "Send Body".');
    // The parser's own message quotes the body, which may hold a callback's signature.
    const position = /at position (\d+)/.exec(messageOf(error))?.[1];
    throw invalid(
      `The body is not valid JSON${position ? ` (at character ${Number(position) + 1})` : ""}. ${JSON_HINT}`,
    );
  }
}

/** Marking could make sense of a text that is not JSON, and moves the position of an error. */
function parseMarked(marked: string, text: string): unknown {
  JSON.parse(text);
  return JSON.parse(marked);
}

/** Counts brackets and commas, so that megabytes of them are refused before anything is built. */
function weigh(text: string): number {
  let depth = 0;
  let values = 0;
  let digits = 0;
  let weight = WEIGHT_PER_BYTE * text.length;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    digits = code >= ZERO && code <= NINE ? digits + 1 : 0;
    if (digits === LONG_DIGITS) weight += LONG_NUMBER_WEIGHT;
    else if (code === QUOTE) at = endOfString(text, at);
    else if (code === COMMA) values++;
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) depth--;
    else if (code === OPEN_LIST || code === OPEN_OBJECT) {
      if (++depth > MAX_JSON_DEPTH) throw tooDeep();
      const next = text.charCodeAt(at + 1);
      if (next !== CLOSE_LIST && next !== CLOSE_OBJECT) values++;
    }
  }
  if (values > MAX_VALUES)
    throw new Refusal("too_large", `The body has over ${MAX_VALUES} JSON values. Send fewer, or send them as text.`);
  weight += WEIGHT_PER_VALUE * values;
  if (weight <= MAX_WEIGHT) return weight;
  throw new Refusal("too_large", `The body ${overweight(weight)}. Send less, or let a tool read the data.`);
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

function invalid(message: string): Refusal {
  return Refusal.ofFields("invalid_request", [{ path: "", message }]);
}

/** The value in a field that holds JSON as text, or undefined if it holds none. */
export function parseField(text: string): Json | undefined {
  try {
    return readBody(text.trim());
  } catch (error) {
    if (error instanceof Refusal && error.code === "invalid_request") return undefined;
    throw error;
  }
}

import { exactDigitsOf } from "../contract/exact-numbers.ts";
import type { Json } from "../contract/json.ts";

const PUNCTUATION = /[\p{P}\p{S}]/u;
const SPACE = /\s/;
/** A sign or a leading point belongs to the number, so `-5` and `.5` do not hold 5. */
const NUMBER_WORD = /^[^\p{L}\p{N}.\-\u2212]*(-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?)[\p{P}\p{S}]*$/u;
const MAX_NUMBER_WORD_LENGTH = 100;
/** The engine's own search is quick but quadratic at worst, so it is given only this much of a value. */
const HEAD_LENGTH = 16;

const isPunctuation = (character: string) => PUNCTUATION.test(character);

export function withoutEnds(text: string, isPadding: (character: string) => boolean): string {
  let [start, end] = [0, text.length];
  while (start < end && isPadding(text.charAt(start))) start += 1;
  while (end > start && isPadding(text.charAt(end - 1))) end -= 1;
  return text.slice(start, end);
}

/** The digits of a number, and undefined for any other value. */
export function digitsOf(value: Json): string | undefined {
  return typeof value === "number" ? String(value) : exactDigitsOf(value);
}

/** The strings and numbers in a value, as text. Keys are left out. */
export function textsIn(value: Json): string[] {
  const digits = digitsOf(value);
  if (digits !== undefined) return [digits];
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

/** For each position, whether only punctuation lies between it and the white space on one side of it. */
function edgesOf(text: string, step: 1 | -1): Uint8Array {
  const edges = new Uint8Array(text.length + 1);
  let isEdge = true;
  for (let at = step === 1 ? 0 : text.length; at >= 0 && at <= text.length; at += step) {
    edges[at] = Number(isEdge);
    const passed = text.charAt(step === 1 ? at : at - 1);
    isEdge = SPACE.test(passed) || (isEdge && PUNCTUATION.test(passed));
  }
  return edges;
}

/** Every start of the value in the text, overlaps included, by the Knuth-Morris-Pratt search, which takes linear time. */
function* startsOf(value: string, text: string): Generator<number> {
  if (value === "" || value.length > text.length) return;
  const head = value.slice(0, HEAD_LENGTH);
  const fallback = new Uint32Array(value.length + 1);
  const advance = (matched: number, character: string | undefined) => {
    let length = matched;
    while (length > 0 && value[length] !== character) length = fallback[length] ?? 0;
    return value[length] === character ? length + 1 : 0;
  };
  for (let at = 1; at < value.length; at += 1) fallback[at + 1] = advance(fallback[at] ?? 0, value[at]);
  for (let at = 0, matched = 0; at < text.length; at += 1) {
    if (matched === 0) at = text.indexOf(head, at);
    if (at < 0) return;
    matched = advance(matched, text[at]);
    if (matched === value.length) yield at + 1 - matched;
  }
}

/** Where the value first starts in the text, found in linear time. */
export function firstStartOf(value: string, text: string): number | undefined {
  const [first] = startsOf(value, text);
  return first;
}

/** An input that is trusted, ready to be asked which values stand in it. */
export class TrustedText {
  readonly #text: string;
  #edges: { starts: Uint8Array; ends: Uint8Array } | undefined;
  #numbers: Set<string> | undefined;
  #words: Set<string> | undefined;

  constructor(input: Json) {
    // The NUL keeps a value from spanning two of the input's strings.
    this.#text = textsIn(input).join("\n\0\n");
  }

  /** A value stands in the text if white space bounds it, once the punctuation around it is stripped. */
  holds(value: Json): boolean {
    const digits = digitsOf(value);
    if (digits !== undefined) return this.#numbersIn().has(digits);
    if (typeof value !== "string" || value.includes("\0") || value !== value.trim()) return false;
    if (!/[\p{L}\p{N}]/u.test(value)) return false;
    if (/^[1-9]\d*$/.test(value) && !this.#numbersIn().has(value)) return false;
    // Most values are one word, and a long list of those must not cost a pass over the text for each.
    this.#words ??= new Set(this.#text.split(/\s+/).map((word) => withoutEnds(word, isPunctuation)));
    const words = value.split(/\s+/).map((word) => withoutEnds(word, isPunctuation));
    if (!words.every((word) => this.#words?.has(word))) return false;
    if (words[0] === value) return true;
    this.#edges ??= { starts: edgesOf(this.#text, 1), ends: edgesOf(this.#text, -1) };
    const { starts, ends } = this.#edges;
    for (const at of startsOf(value, this.#text)) if (starts[at] && ends[at + value.length]) return true;
    return false;
  }

  #numbersIn(): Set<string> {
    const numberIn = (word: string) => {
      const written =
        word.length <= MAX_NUMBER_WORD_LENGTH ? NUMBER_WORD.exec(word)?.[1]?.replaceAll(",", "") : undefined;
      return written?.includes(".") ? written.replace(/\.?0*$/, "") : (written ?? []);
    };
    this.#numbers ??= new Set(this.#text.split(/\s+/).flatMap(numberIn));
    return this.#numbers;
  }
}

import type { RedactingStream, Redactor } from "./redaction.ts";
import { MASK } from "./redaction-spans.ts";

/** A stream holds back no more of a secret than this. Ours have 64 digits. */
const MAX_DIGITS = 128;

/**
 * Also masks every secret that is `prefix`, a plain word, followed by hex digits, and any beginning of one. That covers
 * secrets which another replica or run gave out, with no list of them to keep.
 */
export function withPrefixedSecrets(redactor: Redactor, prefix: string): Redactor {
  const secret = `${prefix}[0-9a-f]{0,${MAX_DIGITS}}`;
  const anywhere = new RegExp(secret, "g");
  const beginnings = [...prefix].map((_, index) => prefix.slice(0, index + 1));
  const atEnd = new RegExp(`(?:${[secret, ...beginnings].join("|")})$`);
  const mask = (text: string) => text.replace(anywhere, MASK);

  function stream(): RedactingStream {
    const inner = redactor.stream();
    let held = "";
    return {
      push(chunk) {
        const text = held + chunk;
        held = atEnd.exec(text)?.[0] ?? "";
        return inner.push(mask(text.slice(0, text.length - held.length)));
      },
      end: () => inner.push(mask(held)) + inner.end(),
    };
  }

  return {
    ...redactor,
    text: (text) => redactor.text(mask(text)),
    beginning: (text) => redactor.beginning(mask(text)),
    json(value) {
      const text = JSON.stringify(value);
      return redactor.json(text?.includes(prefix) ? JSON.parse(mask(text)) : value);
    },
    with(patterns) {
      return patterns.length === 0 ? this : withPrefixedSecrets(redactor.with(patterns), prefix);
    },
    stream,
  };
}

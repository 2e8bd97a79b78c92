import { parse } from "tldts";
import { withoutEnds } from "./stands-in.ts";

const WITH_SCHEME =
  /(?<![a-z])(?:[a-z][a-z0-9+-]{0,30}:[/\\]{2}|(?:https?|ftp|file|mailto|tel|sms|data|javascript):(?=[^\s*_]))|(?<![\p{L}\p{N}:/\\])[/\\]{2}(?=[\p{L}\p{N}[])/iu;
/** A run of the characters that a host's name can be written with. Browsers take the three wide full stops for dots. */
const HOST_LIKE = /[\p{L}\p{N}\p{M}\p{Cf}\p{So}_%.\u3002\uff0e\uff61-]+/gu;
const PRIVATE_SUFFIX = /\.(example|test|invalid|localhost|local|internal|intranet|corp|lan|home|onion)$/;
const OPENS_PATH = /[/\\?#]/;
const PUNCTUATION = /[\p{P}\p{S}]/u;
/** These are the characters that a browser ignores in a host's name, and any marks past the few that a letter can bear. */
const UNSEEN =
  /[\p{Cf}\p{Default_Ignorable_Code_Point}]|(?<=[\p{M}\p{Cf}\p{Default_Ignorable_Code_Point}\uff9e\uff9f]{4})\p{M}/gu;
/** A host's name may stand next to these with no space between. */
const UNSPACED = /[\p{So}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const ESCAPE = /&#(\d+);?|&#[xX]([\da-fA-F]+);?|&(period|colon|sol);|\\([.:/])/g;
const NAMED_ESCAPES: Record<string, string> = { period: ".", colon: ":", sol: "/" };

const isHostPadding = (character: string) => "._-\u3002\uff0e\uff61".includes(character);

/** A browser reads a symbol such as a circled letter as that letter, so it is a part of the link that it follows. */
function isClosingPunctuation(character: string): boolean {
  return PUNCTUATION.test(character) && !/[\p{L}\p{N}]/u.test(character.normalize("NFKC"));
}

/** Node's own decoder throws and catches for each bad escape, which makes a text full of them cost many seconds. */
export function percentDecoded(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll("%", ""), "hex").toString());
}

function isHostName(name: string, hasPath: boolean): boolean {
  const host = withoutEnds(name, isHostPadding);
  if (!host.includes(".")) return false;
  if (host.startsWith("www.") || PRIVATE_SUFFIX.test(host) || (hasPath && /\.\p{L}{2,}$/u.test(host))) return true;
  const { isIcann, isIp } = parse(host, { validateHostname: false });
  return isIcann === true || (isIp === true && /^\d+(\.\d+){3}$/.test(host));
}

function holdsHost(run: string, hasPath: boolean): boolean {
  // Marks go first, because normalising a long row of them takes quadratic time.
  const plain = percentDecoded(run).replace(UNSEEN, "").normalize("NFKC").replaceAll("\u3002", ".").toLowerCase();
  return isHostName(plain, hasPath) || plain.split(UNSPACED).some((part) => part !== plain && isHostName(part, false));
}

/** The word as a reader of HTML or Markdown is shown it. */
function rendered(word: string): string {
  return word.replace(ESCAPE, (written, decimal?: string, hex?: string, name?: string, escaped?: string) => {
    const code = decimal ? Number(decimal) : Number.parseInt(hex ?? "", 16);
    return escaped ?? NAMED_ESCAPES[name ?? ""] ?? (code <= 0x10ffff ? String.fromCodePoint(code) : written);
  });
}

/** Where the first link in a word starts. An e-mail address is no link, unless a path makes a browser take it for one. */
function linkStartIn(word: string): number | undefined {
  const withScheme = WITH_SCHEME.exec(word)?.index;
  for (const { 0: run, index } of word.slice(0, withScheme).matchAll(HOST_LIKE)) {
    const after = word.slice(index + run.length, index + run.length + 2);
    const hasPath =
      (OPENS_PATH.test(after.charAt(0)) && after.length === 2 && !/["')\]]$/.test(after)) || /^:\d/.test(after);
    const isAddress = /^@[^\p{P}\p{S}]/u.test(after) || (word.charAt(index - 1) === "@" && index > 1 && !hasPath);
    if (!isAddress && holdsHost(run, hasPath)) return index + run.indexOf(withoutEnds(run, isHostPadding));
  }
  return withScheme;
}

type Link = { link: string; asWritten: string };

function linkIn(word: string): Link | undefined {
  const start = /[.:/\\%\P{ASCII}]/u.test(word) ? linkStartIn(word) : undefined;
  if (start === undefined) return undefined;
  let end = word.length;
  while (end > start + 1 && word.charAt(end - 1) !== "/" && isClosingPunctuation(word.charAt(end - 1))) end -= 1;
  return { link: word.slice(start, end), asWritten: word.slice(start) };
}

/**
 * The links in a text, with a scheme or without. Each runs to the next white space, since whatever follows a link within
 * its word can change where it leads. Each comes in two spellings: with the punctuation that ends its word, and without.
 */
export function linksIn(text: string): Link[] {
  return text.split(/[^\S\ufeff]+/).flatMap((word) => {
    const [plain, shown] = [linkIn(word), rendered(word)];
    // A word whose escapes hide a link, or change one, is taken whole, as it will be sent.
    const isDisguised = shown !== word && linkIn(shown)?.link !== plain?.link;
    return isDisguised ? { link: word, asWritten: word } : (plain ?? []);
  });
}

import { unescape as percentDecoded } from "node:querystring";
import { parse } from "tldts";

const WITH_SCHEME =
  /(?<![a-z])(?:[a-z][a-z0-9+-]{0,30}:[/\\]{2}|(?:https?|ftp|file|mailto|tel|sms|data|javascript):(?=[^\s*_]))|(?<![\p{L}\p{N}:/\\])[/\\]{2}(?=[\p{L}\p{N}[])/iu;
/** A run of the characters that a host's name can be written with. Browsers take the three wide full stops for dots. */
const HOST_LIKE = /[\p{L}\p{N}\p{M}\p{Cf}\p{So}_%.\u3002\uff0e\uff61-]+/gu;
const PRIVATE_SUFFIX = /\.(example|test|invalid|localhost|local|internal|intranet|corp|lan|home|onion)$/;
const OPENS_PATH = /[/\\?#]/;
const PUNCTUATION = /[\p{P}\p{S}]/u;
const MAX_HOST_LENGTH = 1000;

function withoutEnds(text: string, isPadding: (character: string) => boolean): string {
  let [start, end] = [0, text.length];
  while (start < end && isPadding(text.charAt(start))) start += 1;
  while (end > start && isPadding(text.charAt(end - 1))) end -= 1;
  return text.slice(start, end);
}

const isHostPadding = (character: string) => "._-".includes(character);

function isHost(run: string, hasPath: boolean): boolean {
  const plain = percentDecoded(run.slice(-MAX_HOST_LENGTH))
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .replaceAll("\u3002", ".");
  const host = withoutEnds(plain.toLowerCase(), isHostPadding);
  if (!host.includes(".")) return false;
  if (host.startsWith("www.") || PRIVATE_SUFFIX.test(host) || (hasPath && /\.\p{L}{2,}$/u.test(host))) return true;
  const { isIcann, isIp } = parse(host, { validateHostname: false });
  return isIcann === true || (isIp === true && /^\d+(\.\d+){3}$/.test(host));
}

/** Where the first link in a word starts. An e-mail address is no link, unless a path makes a browser take it for one. */
function linkStartIn(word: string): number | undefined {
  const withScheme = WITH_SCHEME.exec(word)?.index;
  for (const { 0: run, index } of word.matchAll(HOST_LIKE)) {
    if (withScheme !== undefined && index + run.length > withScheme) break;
    const after = word.slice(index + run.length, index + run.length + 2);
    const hasPath =
      (OPENS_PATH.test(after.charAt(0)) && after.length === 2 && !/["')\]]$/.test(after)) || /^:\d/.test(after);
    const isAddress = after.startsWith("@") || (word.charAt(index - 1) === "@" && index > 1 && !hasPath);
    if (!isAddress && isHost(run, hasPath)) return index + run.indexOf(withoutEnds(run, isHostPadding));
  }
  return withScheme;
}

/**
 * The links in a text, with a scheme or without. Each runs to the next white space, since whatever follows a link within
 * its word can change where it leads. Each comes in two spellings: with the punctuation that ends its word, and without.
 */
export function linksIn(text: string): { link: string; asWritten: string }[] {
  return text.split(/[^\S\ufeff]+/).flatMap((word) => {
    const start = /[.:/\\%\P{ASCII}]/u.test(word) ? linkStartIn(word) : undefined;
    if (start === undefined) return [];
    let end = word.length;
    while (end > start + 1 && word.charAt(end - 1) !== "/" && PUNCTUATION.test(word.charAt(end - 1))) end -= 1;
    return [{ link: word.slice(start, end), asWritten: word.slice(start) }];
  });
}

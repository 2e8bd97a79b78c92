import { html } from "./html.js";

const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const RELATIVE = new Intl.RelativeTimeFormat("en");
const LIST = new Intl.ListFormat("en-GB");
const UNITS = /** @type {const} */ ([
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
]);
export const UNKNOWN = "–";

/** @param {string} iso */
export function moment(iso) {
  const date = new Date(iso);
  const ahead = date.getTime() - Date.now();
  const [unit, size] = UNITS.find(([, ms]) => Math.abs(ahead) >= ms) ?? [];
  const near = ahead > 5000 ? "in under a minute" : "just now";
  const words = unit && size ? RELATIVE.format(Math.trunc(ahead / size), unit) : near;
  return html`<time datetime=${iso} title=${DAY.format(date)}>${words}</time>`;
}

/** @param {string} iso */
export const exactTime = (iso) => DAY.format(new Date(iso));

/** @param {string} from @param {string | null | undefined} to */
export function duration(from, to) {
  if (!to) return UNKNOWN;
  const ms = Math.max(0, Date.parse(to) - Date.parse(from));
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 86_400_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${(ms / 86_400_000).toFixed(1)} d`;
}

/** @param {number | null | undefined} value */
export const count = (value) => value?.toLocaleString("en") ?? UNKNOWN;

/** The service stops counting a list's items here. */
export const MAX_TOTAL = 10_000;

/** @param {number} total */
export const countOfTotal = (total) => `${count(total)}${total === MAX_TOTAL ? "+" : ""}`;

/** @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number | null | undefined} usd */
export function cost(usd) {
  if (usd === null || usd === undefined) return UNKNOWN;
  const digits =
    usd < 0.01 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: usd < 1 ? 3 : 2 };
  return `$${usd.toLocaleString("en", digits)}`;
}

/** @param {string[]} items */
export const listed = (items) => LIST.format(items);

/** @param {string} name */
export const inWords = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {string} text A clause or a sentence. One that starts with a name, such as `args.amount`, keeps its case. */
export function sentence(text) {
  const opened = text.replace(/^(the|this|that|its?|an?|tool|no|nobody|some)\b(?= )/, inWords);
  return /[.!?]$/.test(opened) ? opened : `${opened}.`;
}

/** @param {number} ms In the largest unit that gives a whole number. */
export function period(ms) {
  const [unit, size] = UNITS.find(([, length]) => ms % length === 0) ?? ["second", 1000];
  return plural(ms / size, unit);
}

/** @param {number} step */
export const stepName = (step) => (step < 0 ? "Input" : `Step ${step}`);

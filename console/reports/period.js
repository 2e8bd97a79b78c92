/** @import { Route } from "../types.d.ts" */
import { textField } from "../ui/fields.js";
import { linkWith, replace } from "../ui/router.js";

const DAY_MS = 86_400_000;

/** @param {number} ms */
const dayOf = (ms) => new Date(ms).toISOString().slice(0, 10);

/** @param {number} days */
export const daysAgo = (days) => dayOf(Date.now() - days * DAY_MS);

/**
 * The reader's last day is included, and the API's `to` is not. The API refuses what is not a date, and says why.
 * @param {{ from?: string, to?: string }} days
 */
export function periodOf({ from, to = "" }) {
  const last = Date.parse(to);
  return { from, to: Number.isNaN(last) ? to : dayOf(last + DAY_MS) };
}

/** @param {Route} route @param {{ from?: string, to?: string }} days */
export function periodFields(route, { from = "", to = "" }) {
  /** @param {string} label @param {string} name @param {string} value */
  const field = (label, name, value) =>
    textField(label, value, (day) => replace(linkWith(route, { [name]: day })), { type: "date", max: "9998-12-31" });
  return [field("First day (UTC)", "from", from), field("Last day (UTC)", "to", to)];
}

/** @import { StopRecord } from "../types.d.ts" */
import { html } from "../ui/html.js";
import { linkTo } from "../ui/router.js";
import { line } from "../ui/text.js";
import { scopeOf } from "./scope.js";

const REASON_CHARACTERS = 80;

/**
 * Every page has this while a stop is on.
 * @param {StopRecord[]} stops
 */
export function stopBanner([newest, ...others]) {
  if (!newest) return undefined;
  return html`<section class="banner bad" aria-label="Stops in force"><p role="status">
    <b>Stopped: ${line(scopeOf(newest))}.</b> ${line(newest.reason, REASON_CHARACTERS)}${" "}
    <a href=${linkTo("stops")}>${others.length > 0 ? `See this stop and ${others.length} more` : "See the stop"}</a>
  </p></section>`;
}

/** @import { FieldEvent, Json, JsonObject, View } from "../types.d.ts" */
import { html } from "./html.js";

const MAX_ID_LENGTH = 200;
const MIN_ROWS = 3;
const MAX_ROWS = 16;

/** @typedef {(text: string) => void} Setter */
/** @typedef {{ value: Json, fault?: undefined } | { value?: undefined, fault: string }} Reading */

/** @param {Setter} set */
const onInput = (set) => (/** @type {FieldEvent} */ event) => set(event.currentTarget.value);

/** @param {string} label @param {View} control */
const field = (label, control) => html`<label class="field"><span>${label}</span>${control}</label>`;

/** @param {string} label @param {string} value @param {Setter} set @param {Record<string, unknown>} more */
export function textField(label, value, set, more = {}) {
  return field(
    label,
    html`<input value=${value} onInput=${onInput(set)} maxlength=${MAX_ID_LENGTH} spellcheck=${false} ...${more} />`,
  );
}

/** @param {string} label @param {string} value @param {Setter} set @param {Record<string, unknown>} more */
export function areaField(label, value, set, more = {}) {
  const rows = Math.max(MIN_ROWS, value.split("\n", MAX_ROWS).length);
  return field(
    label,
    html`<textarea rows=${rows} value=${value} onInput=${onInput(set)} spellcheck=${false} ...${more}></textarea>`,
  );
}

/** @param {string} label @param {string} value @param {Setter} set @param {[value: string, name: string][]} options */
export function selectField(label, value, set, options) {
  const choices = options.map(([option, name]) => html`<option value=${option}>${name}</option>`);
  return field(label, html`<select value=${value} onChange=${onInput(set)}>${choices}</select>`);
}

/** @param {string | undefined} fault */
export const faultLine = (fault) => fault && html`<p class="fault" role="status">${fault}</p>`;

/**
 * JSON.parse would turn 1e999 into null on the way out, and round a long integer, with nothing to show for it.
 * @param {string} _key
 * @param {unknown} value
 */
function refuseInexact(_key, value) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new RangeError("A number is too large to be sent exactly.");
}

/** @param {string} text @returns {Reading} */
export function readJson(text) {
  try {
    return { value: JSON.parse(text, refuseInexact) };
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    return { fault: error instanceof SyntaxError ? `This is not valid JSON: ${message}` : message };
  }
}

/** @param {unknown} value @returns {value is JsonObject} */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {string} text @returns {{ value?: JsonObject, fault?: string }} */
export function readObject(text) {
  const { value, fault } = readJson(text);
  return isObject(value) ? { value } : { fault: fault ?? "This must be a JSON object, in curly brackets." };
}

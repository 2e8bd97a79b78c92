/** @import { FieldEvent, Json, JsonObject, View } from "../types.d.ts" */
import { holdsRounded, isObject, parseJson } from "../api/json.js";
import { html } from "./html.js";
import { line } from "./text.js";

const MAX_ID_LENGTH = 200;
const MIN_ROWS = 3;
const MAX_ROWS = 16;

/** @typedef {(text: string) => void} Setter */
/** @typedef {{ value: Json, error?: undefined } | { value?: undefined, error: string }} Reading */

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

/**
 * Options for a filter: each name once, after the empty one.
 * @param {string[]} names @returns {[string, string][]}
 */
export const anyOf = (names, any = "Any") => [...new Set(["", ...names])].sort().map((name) => [name, name || any]);

/** @param {string | undefined} error */
export const errorLine = (error) => error && html`<p class="field-error" role="status">${error}</p>`;

/**
 * @template {string} Value
 * @param {string} label @param {string | undefined} value @param {(value: Value) => void} set @param {[value: Value, name: string][]} options
 */
export function radioField(label, value, set, options) {
  const radios = options.map(
    ([option, name]) =>
      html`<label class="check"><input type="radio" name=${label} checked=${option === value} onChange=${() => set(option)} />${line(name)}</label>`,
  );
  return html`<fieldset><legend class="label">${label}</legend><div class="checks">${radios}</div></fieldset>`;
}

/**
 * For a form that acts on the world: Enter in one of its fields does not submit it.
 * @param {KeyboardEvent} event
 */
export function ignoreEnter(event) {
  if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
}

/** @param {string} text @returns {Reading} */
export function readJson(text) {
  try {
    const value = parseJson(text);
    return holdsRounded(value) ? { error: "A number is too long for this browser to send exactly." } : { value };
  } catch (thrown) {
    return { error: `This is not valid JSON: ${/** @type {Error} */ (thrown).message}` };
  }
}

/** @param {string} text @returns {{ value?: JsonObject, error?: string }} */
export function readObject(text) {
  const { value, error } = readJson(text);
  return isObject(value) ? { value } : { error: error ?? "This must be a JSON object, in curly brackets." };
}

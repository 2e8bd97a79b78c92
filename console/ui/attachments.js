/** @import { Accepted, AttachmentInfo } from "../types.d.ts" */
/** @import { ApiError } from "../api/request.js" */
import { useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { plural } from "./format.js";
import { h, html } from "./html.js";
import { badge, part, refusal } from "./parts.js";
import { code, line } from "./text.js";

/** The browser reads the file after the click has been handled. */
const DOWNLOAD_MS = 60_000;

/** @param {{ name?: unknown, media_type?: unknown, bytes?: unknown }} attachment */
export function attachmentName({ name, media_type, bytes }) {
  const kind = `${media_type}, ${plural(Number(bytes), "byte")}`;
  return html`${code(String(name ?? "unnamed"))} <span class="muted">${line(kind)}</span>`;
}

/**
 * A stranger's file is saved and never shown in this page, and its ending comes from its checked type.
 * @param {string} run @param {AttachmentInfo} attachment
 */
async function save(run, { id, media_type, name = "attachment" }) {
  const { data } = await api.attachment(run, id);
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: media_type }));
  const download = `${name.replace(/\.\w{1,5}$/, "")}.${media_type.split("/")[1]}`;
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** @param {{ run: string, attachment: AttachmentInfo }} props */
function Row({ run, attachment }) {
  const [error, setError] = useState(/** @type {ApiError | undefined} */ (undefined));
  const onClick = () => save(run, attachment).then(() => setError(undefined), setError);
  return html`<li>
    <span class="chips">${attachmentName(attachment)}<button type="button" class="small" onClick=${onClick}>Download</button></span>
    ${refusal(error)}
  </li>`;
}

/** @param {Accepted | undefined} accepted */
export function attachments(accepted) {
  if (!accepted?.attachments) return undefined;
  const rows = accepted.attachments.map((attachment) => h(Row, { run: accepted.invocation_id, attachment }));
  return part(html`<span class="chips">Attachments ${badge("untrusted")}</span>`, html`<ul class="part">${rows}</ul>`);
}

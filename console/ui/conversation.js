/** @import { Json, JsonObject } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { isObject } from "../api/json.js";
import { attachmentName } from "./attachments.js";
import { readJson } from "./fields.js";
import { inWords, plural } from "./format.js";
import { h, html } from "./html.js";
import { block, code, line } from "./text.js";

const FIRST_MESSAGES = 12;
const MORE_MESSAGES = 50;

/** @param {JsonObject} message In the OpenAI chat format. */
function callsOf({ tool_calls: calls }) {
  return (Array.isArray(calls) ? calls : []).filter(isObject).map(({ id, function: called }) => {
    const { name, arguments: given } = isObject(called) ? called : /** @type {JsonObject} */ ({});
    return { id, name: String(name), args: typeof given === "string" ? (readJson(given).value ?? given) : given };
  });
}

/** @param {Json | undefined} content */
function contentOf(content) {
  if (!Array.isArray(content)) return content ? block(content) : undefined;
  return content.map((piece) => {
    if (isObject(piece) && piece.type === "attachment") return html`<p>Attachment: ${attachmentName(piece)}</p>`;
    return block(isObject(piece) && piece.type === "text" ? piece.text : piece);
  });
}

/** @param {{ messages: JsonObject[] }} props */
function Conversation({ messages }) {
  const [limit, setLimit] = useState(FIRST_MESSAGES);
  const first = Math.max(0, messages.length - limit);
  /** @type {Map<unknown, string>} */
  const toolNames = new Map();
  const rows = messages.slice(first).map((message, index) => {
    const calls = callsOf(message);
    for (const { id, name } of calls) toolNames.set(id, name);
    const answered = message.role === "tool" && toolNames.get(message.tool_call_id);
    return html`<li key=${first + index} data-role=${message.role}>
      <span class="role">${line(inWords(String(message.role)))}</span>
      <div class="message">
        ${answered && html`<p class="muted">Result of ${code(answered)}</p>`}
        ${contentOf(message.content)}
        ${calls.map(({ name, args }) => [html`<p class="muted">Calls ${code(name)}</p>`, block(args)])}
      </div>
    </li>`;
  });
  return [
    first > 0 &&
      html`<button type="button" class="small" onClick=${() => setLimit(limit + MORE_MESSAGES)}>Show earlier (${plural(first, "message")})</button>`,
    html`<ol class="conversation">${rows}</ol>`,
  ];
}

/** @param {JsonObject[]} messages */
export function conversation(messages) {
  if (messages.length === 0) return html`<p class="muted">No model asked for this: the graph did.</p>`;
  return h(Conversation, { messages });
}

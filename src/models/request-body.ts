import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";
import type { AttachmentData } from "./attachment-parts.ts";
import { portableParameters } from "./portable-schema.ts";

/** `JSON.stringify` escapes a surrogate only when it is alone. An escaped backslash is matched so as to be skipped. */
const BACKSLASH_OR_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;
const END = Buffer.from("]}");

/** One request, ready for its server, in the terms of Chat Completions. */
export interface Outgoing {
  model: string;
  messages: readonly WireMessage[];
  attachments?: AttachmentData;
  tools: readonly OfferedTool[];
  /** The other members of the body. */
  parameters: JsonObject;
}

const portableTools = new WeakMap<OfferedTool, OfferedTool>();

export function portableTool(tool: OfferedTool): OfferedTool {
  const { name, description, parameters } = tool;
  const portable = portableTools.get(tool) ?? { name, description, parameters: portableParameters(parameters) };
  portableTools.set(tool, portable);
  return portable;
}

/** JSON with U+FFFD for each lone surrogate, which a Python server would fail to encode. */
export function wireJson(value: unknown): string {
  const json = stringifyJson(value);
  if (!json.includes("\\ud")) return json;
  return json.replace(BACKSLASH_OR_SURROGATE, (found) => (found === "\\\\" ? found : "\ufffd"));
}

/**
 * Makes the function that writes a body whose list `listName` holds the history. Each turn sends the whole history
 * again, so a message is encoded once and only copied after that.
 */
export function bodyWriter(listName: string, itemsOf: (message: WireMessage) => unknown[]) {
  const encodedMessages = new WeakMap<WireMessage, Buffer>();

  /** Each begins with its comma, which halves the pieces to copy. */
  function encode(message: WireMessage): Buffer {
    const json = `,${itemsOf(message).map(wireJson).join()}`;
    // The shared pool is avoided, because there one long-lived message would pin a whole slab.
    const encoded = Buffer.allocUnsafeSlow(Buffer.byteLength(json));
    encoded.write(json);
    encodedMessages.set(message, encoded);
    return encoded;
  }

  return (members: JsonObject, messages: readonly WireMessage[]): Buffer => {
    const start = Buffer.from(`${wireJson(members).slice(0, -1)},"${listName}":[`);
    const pieces = messages.map((message) => encodedMessages.get(message) ?? encode(message));
    if (pieces[0]) pieces[0] = pieces[0].subarray(1);
    return Buffer.concat([start, ...pieces, END]);
  };
}

const writeChatBody = bodyWriter("messages", (message) => [message]);

export function chatBody({ model, messages, tools, parameters }: Outgoing): Buffer {
  const functions = tools.map((tool) => ({ type: "function", function: portableTool(tool) }));
  return writeChatBody({ model, ...(tools.length > 0 && { tools: functions }), ...parameters }, messages);
}

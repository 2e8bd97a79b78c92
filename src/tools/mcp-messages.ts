import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport, type StdioServerParameters } from "@modelcontextprotocol/client/stdio";
import { mapExactNumbers, markNumbers, unmarkNumbers } from "../contract/exact-numbers.ts";
import { isJsonObject, isNestedDeeperThan, type JsonObject, MAX_JSON_DEPTH } from "../contract/json.ts";
import { lineRewriter } from "../contract/rewrite-lines.ts";
import { MAX_REPLY_BYTES } from "./http-service.ts";

/** Where a listed tool's own entry rides through the SDK, unchecked. */
export const LISTED_ENTRY = "listed";

/** A line of a server's output, with its long numbers marked. An event stream's own fields, such as `id`, are no JSON. */
export function markLine(line: string): string {
  return /^(id|event|retry)?:/.test(line) ? line : markNumbers(line);
}

/** Shields the SDK's checks from what would fail a whole result: one malformed tool, or a long number in a hint. */
export function screenResults(transport: Transport): void {
  const deliver = transport.onmessage;
  transport.onmessage = (message, extra) => deliver?.(screened(message), extra);
}

function screened(message: JSONRPCMessage): JSONRPCMessage {
  if (!("result" in message)) return message;
  const { tools, structuredContent, ...rest } = message.result as JsonObject;
  const result = (isNestedDeeperThan(rest, MAX_JSON_DEPTH) ? rest : mapExactNumbers(rest, Number)) as JsonObject;
  // Servers in Python and Go write null where there is none.
  if (structuredContent !== undefined && structuredContent !== null) result.structuredContent = structuredContent;
  if (Array.isArray(tools)) {
    result.tools = tools.flatMap((entry) =>
      isJsonObject(entry) && typeof entry.name === "string"
        ? [{ name: entry.name, inputSchema: { type: "object" }, _meta: { [LISTED_ENTRY]: entry } }]
        : [],
    );
  }
  return { ...message, result };
}

interface StdioInternals {
  _readBuffer: { append(chunk: Buffer): void };
  _process?: { stdin: { write(text: string): boolean } };
}

/**
 * The SDK's stdio transport, with exact numbers both ways. It has no hook for its JSON, and the SDK learns a server's
 * revision safely only with this very class, so two private members of the instance are wrapped. If an upgrade renames
 * either, connecting or sending throws, and no number is changed.
 */
export function exactStdioTransport(parameters: StdioServerParameters): StdioClientTransport {
  const transport = new StdioClientTransport({ ...parameters, maxBufferSize: MAX_REPLY_BYTES });
  const internals = transport as unknown as StdioInternals;
  const append = internals._readBuffer.append.bind(internals._readBuffer);
  const lines = lineRewriter(markLine);
  internals._readBuffer.append = (chunk) => {
    if (lines.heldLength() > MAX_REPLY_BYTES) throw new Error(`it sent a line of over ${MAX_REPLY_BYTES} bytes`);
    append(Buffer.from(lines.push(chunk)));
  };
  transport.send = async (message) => {
    if (!internals._process) throw new Error("its process is not running");
    internals._process.stdin.write(`${unmarkNumbers(JSON.stringify(message))}\n`);
  };
  return transport;
}

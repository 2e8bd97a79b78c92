import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/client";
import {
  canonicalJson,
  digestOf,
  isJsonObject,
  isNestedDeeperThan,
  type JsonObject,
  MAX_JSON_DEPTH,
  parseJson,
  stringifyJson,
} from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { Authorize } from "./access-tokens.ts";
import { attempt, probing } from "./attempt.ts";
import type { McpServers } from "./mcp-servers.ts";
import { cutAt, failed, MAX_ERROR_BODY_BYTES, mayHaveActed, succeeded, ToolError } from "./outcome.ts";
import { shapeOf } from "./shape.ts";
import type { Tool, ToolContext, ToolRequest, ToolShape } from "./tool.ts";

export function mcpTool(name: string, definition: ToolOfKind<"mcp">, servers: McpServers, authorize: Authorize): Tool {
  const rules = { subject: `The tool "${name}" (MCP)`, timeoutMs: definition.timeout_ms };
  const remoteName = definition.tool ?? name;
  const reach = servers.reach(rules.subject, definition);
  let known: { listed: JsonObject; schema: JsonObject; digest: string; shape: ToolShape } | undefined;

  async function find(context: ToolContext, fresh: boolean) {
    const { connection, tools } = await reach(context, fresh);
    const listed = tools.get(remoteName);
    if (!listed) {
      const names = cutAt([...tools.keys()].join(", "), MAX_ERROR_BODY_BYTES);
      const hint = names ? `Set tool to one of: ${names}` : "It has no tools at all.";
      throw new ToolError("failed", `${rules.subject} is not on its server as "${remoteName}". ${hint}`);
    }
    if (known?.listed === listed) return { connection, ...known };
    const schema = inputSchemaOf(rules.subject, listed);
    const own = { description: typeof listed.description === "string" ? listed.description : "", parameters: schema };
    const shape = { ...shapeOf(definition, own), fingerprint: digestOf(schema) };
    const digest = digestOf(shape);
    known = { listed, schema, digest, shape: known?.digest === digest ? known.shape : shape };
    return { connection, ...known };
  }

  return {
    available: true,
    async shape(context, { fresh = false } = {}) {
      let shape: ToolShape | undefined;
      const outcome = await attempt(rules, context, async (bounded) => {
        ({ shape } = await authorize(bounded, () => find(bounded, fresh)));
        return succeeded("");
      });
      if (shape) return shape;
      throw new Error(outcome.text);
    },
    async run(request) {
      let sent = false;
      const call = async (bounded: ToolRequest) => {
        // A call that was answered 401 comes here a second time, and has not acted.
        sent = false;
        const { connection, schema } = await find(bounded, false);
        sent = true;
        const result = await connection.call(remoteName, schema, bounded).catch((error) => {
          throw bounded.signal.aborted ? error : connection.explain(rules.subject, error);
        });
        const text = cutAt(textOf(result), definition.max_result_bytes);
        return result.isError
          ? mayHaveActed(`${rules.subject} failed: ${text || "it gave no reason."}`)
          : succeeded(text || "Done, with no result.");
      };
      // The connection adds the token, since its listings and streams need it too.
      const outcome = await attempt(rules, request, (bounded) => authorize(bounded, () => call(bounded)));
      // Whatever went wrong while connecting or listing, the tool cannot have acted.
      return sent ? outcome : failed(outcome.text);
    },
    probe: probing(rules, (context) => authorize(context, () => find(context, true))),
  };
}

/** Servers leave out the `type`, or the whole schema, of a tool that takes no arguments. */
function inputSchemaOf(subject: string, { inputSchema }: JsonObject): JsonObject {
  const schema = inputSchema ?? {};
  if (!isJsonObject(schema) || (schema.type ?? "object") !== "object") {
    throw new ToolError("failed", `${subject} has an input schema that describes no object. Mend it on its server.`);
  }
  if (isNestedDeeperThan(schema, MAX_JSON_DEPTH)) {
    throw new ToolError("failed", `${subject} has an input schema nested over ${MAX_JSON_DEPTH} deep.`);
  }
  return { ...schema, type: "object" };
}

/** The text and the structured content, which is left out only where a text already holds the same JSON. */
function textOf({ content, structuredContent }: CallToolResult): string {
  const parts = content.map(textOfBlock);
  if (structuredContent === undefined) return parts.join("\n");
  // Python's SDK wraps a result that is no object as `{result}`, and gives it bare as text.
  const isWrapped = isJsonObject(structuredContent) && Object.keys(structuredContent).join() === "result";
  const forms = [structuredContent, ...(isWrapped ? [structuredContent.result] : [])].map(canonicalJson);
  const isRepeated = parts.some((part) => forms.includes(canonicalJson(parseJson(part) ?? part)));
  return [...parts, ...(isRepeated ? [] : [stringifyJson(structuredContent)])].join("\n");
}

function textOfBlock(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[link to ${block.name}: ${block.uri}]`;
  if (block.type !== "resource") return `[${block.type} of type ${block.mimeType}, left out]`;
  return "text" in block.resource ? block.resource.text : `[binary resource ${block.resource.uri}, left out]`;
}

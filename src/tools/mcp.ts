import type { CallToolResult, ContentBlock, Tool as ListedTool } from "@modelcontextprotocol/client";
import { digestOf, isNestedDeeperThan, type JsonObject, MAX_JSON_DEPTH } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import { attempt, probing } from "./attempt.ts";
import type { McpServers } from "./mcp-servers.ts";
import { cutAt, failed, MAX_ERROR_BODY_BYTES, mayHaveActed, succeeded, ToolError } from "./outcome.ts";
import { shapeOf } from "./shape.ts";
import type { Tool, ToolContext, ToolShape } from "./tool.ts";

export function mcpTool(name: string, definition: ToolOfKind<"mcp">, servers: McpServers): Tool {
  const rules = { subject: `The tool "${name}" (MCP)`, timeoutMs: definition.timeout_ms };
  const remoteName = definition.tool ?? name;
  const reach = servers.reach(rules.subject, definition);
  let known: { listed: ListedTool; digest: string; shape: ToolShape } | undefined;

  async function find(context: ToolContext, fresh: boolean) {
    const { connection, tools } = await reach(context, fresh);
    const listed = tools.get(remoteName);
    if (!listed) {
      const names = cutAt([...tools.keys()].join(", "), MAX_ERROR_BODY_BYTES);
      const hint = names ? `Set tool to one of: ${names}` : "It has no tools at all.";
      throw new ToolError("failed", `${rules.subject} is not on its server as "${remoteName}". ${hint}`);
    }
    if (known?.listed === listed) return { connection, ...known };
    if (isNestedDeeperThan(listed.inputSchema, MAX_JSON_DEPTH)) {
      throw new ToolError("failed", `${rules.subject} has an input schema nested over ${MAX_JSON_DEPTH} deep.`);
    }
    const own = { description: listed.description ?? "", parameters: listed.inputSchema as JsonObject };
    const shape = { ...shapeOf(definition, own), fingerprint: digestOf(listed.inputSchema) };
    const digest = digestOf(shape);
    known = { listed, digest, shape: known?.digest === digest ? known.shape : shape };
    return { connection, ...known };
  }

  return {
    available: true,
    async shape(context, { fresh = false } = {}) {
      let shape: ToolShape | undefined;
      const outcome = await attempt(rules, context, async (bounded) => {
        ({ shape } = await find(bounded, fresh));
        return succeeded("");
      });
      if (shape) return shape;
      throw new Error(outcome.text);
    },
    async run(request) {
      let sent = false;
      const outcome = await attempt(rules, request, async (bounded) => {
        const { connection, listed } = await find(bounded, false);
        sent = true;
        const result = await connection.call(listed, bounded).catch((error) => {
          throw bounded.signal.aborted ? error : connection.explain(rules.subject, error);
        });
        const text = cutAt(textOf(result), definition.max_result_bytes);
        return result.isError
          ? mayHaveActed(`${rules.subject} failed: ${text || "it gave no reason."}`)
          : succeeded(text || "Done, with no result.");
      });
      // Whatever went wrong while connecting or listing, the tool cannot have acted.
      return sent ? outcome : failed(outcome.text);
    },
    probe: probing(rules, (context) => find(context, true)),
  };
}

function textOf({ content, structuredContent }: CallToolResult): string {
  const parts = content.map(textOfBlock);
  const hasText = content.some(({ type }) => type === "text");
  if (!hasText && structuredContent !== undefined) parts.unshift(JSON.stringify(structuredContent));
  return parts.join("\n");
}

function textOfBlock(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[link to ${block.name}: ${block.uri}]`;
  if (block.type !== "resource") return `[${block.type} of type ${block.mimeType}, left out]`;
  return "text" in block.resource ? block.resource.text : `[binary resource ${block.resource.uri}, left out]`;
}

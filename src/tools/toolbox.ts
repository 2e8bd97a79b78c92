import { ConfigurationError, messageOf } from "../contract/errors.ts";
import type { Registry } from "../definitions/registry.ts";
import { oauth2Of, type ToolDefinition } from "../definitions/tool.ts";
import type { Models } from "../models/models.ts";
import type { HttpClient } from "../outbound/http.ts";
import { AccessTokens } from "./access-tokens.ts";
import { calculatorTool } from "./calculator.ts";
import { httpTool } from "./http.ts";
import { importUserModule } from "./import-module.ts";
import { mcpTool } from "./mcp.ts";
import { McpServers } from "./mcp-servers.ts";
import { moduleTool } from "./module.ts";
import { failed } from "./outcome.ts";
import { qdrantTool } from "./qdrant.ts";
import { searxngTool } from "./searxng.ts";
import { ANY_OBJECT, shapeOf } from "./shape.ts";
import { supabaseTool } from "./supabase.ts";
import type { Tool, Toolbox } from "./tool.ts";

export interface ToolboxParts {
  registry: Pick<Registry, "directory" | "tools" | "origins">;
  http: HttpClient;
  models: Pick<Models, "embed">;
  /** Given by whoever masks them, and keeps them across reloads of the registry. */
  tokens?: AccessTokens;
}

/** Loads `module` files, and connects to nothing: a service that is down does not stop the service. */
export async function openToolbox(parts: ToolboxParts): Promise<Toolbox> {
  const { registry, http, models, tokens = new AccessTokens(http) } = parts;
  const mcpServers = new McpServers(http, tokens, registry.directory);
  // Tools of one file share its state, such as a connection pool.
  const files = new Map<string, Record<string, unknown>>();

  async function exportsOf(path: string): Promise<Record<string, unknown>> {
    const exports =
      files.get(path) ??
      (await importUserModule(path).catch((error) => {
        throw new ConfigurationError(`${path} does not load: ${messageOf(error)}`, { cause: error });
      }));
    files.set(path, exports);
    return exports;
  }

  async function build(name: string, definition: ToolDefinition): Promise<Tool> {
    if (lacksAddress(definition)) return unavailableTool(name, definition);
    switch (definition.kind) {
      case "http":
        return httpTool(name, definition, http, tokens.authorizer(name, oauth2Of(definition)));
      case "calculator":
        return calculatorTool(definition);
      case "module":
        return moduleTool(name, definition, await exportsOf(definition.path));
      case "mcp":
        return mcpTool(name, definition, mcpServers, tokens.authorizer(name, oauth2Of(definition)));
      case "searxng":
        return searxngTool(name, definition, http);
      case "qdrant":
        return qdrantTool(name, definition, http, models);
      case "supabase":
        return supabaseTool(name, definition, http);
    }
  }

  const tools = new Map<string, Tool>();
  for (const [name, definition] of registry.tools) {
    try {
      tools.set(name, await build(name, definition));
    } catch (error) {
      const origin = registry.origins.get(`tools.${name}`) ?? registry.directory;
      throw new ConfigurationError(`${origin}: tools.${name}: ${messageOf(error)}`, { cause: error });
    }
  }
  return { get: (name) => tools.get(name), close: () => mcpServers.close() };
}

function lacksAddress(definition: ToolDefinition): boolean {
  if (oauth2Of(definition)?.token_url === "") return true;
  if (definition.kind === "mcp") return !definition.url && !definition.command;
  return "url" in definition && definition.url === "";
}

function unavailableTool(name: string, definition: ToolDefinition): Tool {
  const shape = shapeOf(definition, { description: "", parameters: ANY_OBJECT });
  const text = `The tool "${name}" is unavailable: its url, token_url or command is empty. Set the variable that the registry names.`;
  return { available: false, shape: () => shape, run: async () => failed(text) };
}

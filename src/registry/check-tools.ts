import { DELEGATE_PREFIX, MEMORY_TOOLS } from "../definitions/agent.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import { checkAuth, checkPlacement } from "./check-http.ts";
import { checkRules, INVOCATION_VARIABLES } from "./check-rules.ts";
import { checkCel, checkHeaders, checkHeaderValue, checkSchema, checkUrl, FUNCTION_NAME } from "./check-values.ts";
import type { Entry } from "./entry.ts";

/** What can be told of a tool without the rest of the registry. */
export function checkTool(entry: Entry, name: string, tool: ToolDefinition): void {
  checkName(entry, name);
  checkSchema(entry, "parameters", tool.parameters);
  if (![tool.parameters?.type ?? "object"].flat().includes("object")) {
    entry.report(["parameters", "type"], "must be object: a model sends its arguments by name");
  }
  for (const [argument, source] of Object.entries(tool.fixed_args)) {
    checkCel(entry, ["fixed_args", argument], source, INVOCATION_VARIABLES);
  }
  checkRules(entry, tool);
  if (tool.kind === "http" && /^[^/]*(\/\/[^/?#]*)?\{/.test(tool.url)) {
    entry.report(
      ["url"],
      "has a {slot} in its scheme, host or port: the model may fill in only the path and the query",
    );
  }
  if (tool.kind === "mcp" && (tool.url === undefined) === (tool.command === undefined)) {
    entry.report([], "needs exactly one of url (Streamable HTTP) and command (stdio)");
  }
  if (tool.kind === "http") checkPlacement(entry, tool);
  if (tool.kind === "http" || tool.kind === "mcp") checkAuth(entry, tool);
  if ("url" in tool) checkUrl(entry, ["url"], tool.url ?? "");
  if ("headers" in tool) checkHeaders(entry, tool.headers);
  if ("api_key" in tool) checkHeaderValue(entry, ["api_key"], tool.api_key);
}

function checkName(entry: Entry, name: string): void {
  if (!FUNCTION_NAME.test(name)) {
    entry.report([], "cannot be a function's name for a model: use up to 64 letters, digits, _ and -");
  } else if (MEMORY_TOOLS.some((reserved) => reserved === name)) {
    entry.report([], "is reserved for long-term memory: choose another name");
  } else if (name.startsWith(DELEGATE_PREFIX)) {
    entry.report(
      [],
      `starts with ${DELEGATE_PREFIX}, which is reserved for a supervisor's workers: choose another name`,
    );
  }
}

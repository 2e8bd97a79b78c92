import { expect, onTestFinished } from "vitest";
import type { JsonObject } from "../../src/contract/json.ts";
import { toolSchema } from "../../src/definitions/tool.ts";
import { createHttpClient } from "../../src/outbound/client.ts";
import type { Tool, ToolContext, ToolRequest } from "../../src/tools/tool.ts";
import { openToolbox, type ToolboxParts } from "../../src/tools/toolbox.ts";

/** A loopback address that these toolboxes do not count as local. */
export const OUTSIDE = "127.0.0.2";

export async function closedAfterTest<Server extends { close(): unknown }>(starting: Promise<Server>): Promise<Server> {
  const server = await starting;
  onTestFinished(async () => void (await server.close()));
  return server;
}

export function contextWith(more: Partial<ToolContext> = {}): ToolContext {
  return { mode: "cloud-connected", signal: new AbortController().signal, headers: {}, onBlocked() {}, ...more };
}

export function call(tool: Tool | undefined, args: JsonObject = {}, more: Partial<ToolRequest> = {}) {
  if (!tool) throw new Error("no such tool");
  return tool.run({ ...contextWith(), callId: "call-1", arguments: args, fixed: {}, ...more });
}

export const probe = (tool: Tool) => tool.probe?.(new AbortController().signal);

export async function toolboxOf(definitions: Record<string, object>, models?: ToolboxParts["models"]) {
  const http = createHttpClient({ localHosts: ["127.0.0.1"] });
  onTestFinished(() => http.close());
  const entries = Object.entries(definitions);
  const registry = {
    directory: process.cwd(),
    tools: new Map(entries.map(([name, definition]) => [name, toolSchema.parse(definition)])),
    origins: new Map(entries.map(([name]) => [`tools.${name}`, "tools.yaml:7"])),
  };
  const noModels = { embed: () => Promise.reject(new Error("this test has no models")) };
  return closedAfterTest(openToolbox({ registry, http, models: models ?? noModels }));
}

/** The one tool of a toolbox, named `it`. */
export async function toolOf(definition: object, models?: ToolboxParts["models"]): Promise<Tool> {
  return (await toolboxOf({ it: definition }, models)).get("it") as Tool;
}

/** Matches an outcome of this status whose text has this in it. `may_have_acted` is a `failed` with that flag. */
export function outcome(status: string, text: RegExp) {
  if (status === "may_have_acted") return { status: "failed", mayHaveActed: true, text: expect.stringMatching(text) };
  return { status, text: expect.stringMatching(text) };
}

import { ATTACHMENT_TYPES } from "../../contract/attachments.ts";
import type { JsonObject } from "../../contract/json.ts";
import { stringifyJson } from "../../contract/json.ts";
import type { AgentSummary } from "../../contract/records.ts";
import { allAgents } from "../../runs/read/agents.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { PRODUCT } from "../json-rpc.ts";

export const A2A_PATH = "/a2a";
export const A2A_VERSION = "1.0";
export const JSON_TYPE = "application/json";

function bearerSecurity({ apiKeys, oidc }: Runtime["settings"]) {
  const accepted = [apiKeys.length > 0 && "A secret from API_KEYS.", oidc && `An access token from ${oidc.issuer}.`];
  const description = accepted.filter(Boolean).join(" ");
  if (!description) return undefined;
  return {
    securitySchemes: { key: { httpAuthSecurityScheme: { scheme: "Bearer", description } } },
    securityRequirements: [{ schemes: { key: { list: [] } } }],
  };
}

/** A skill has no schema, so its example shows the `data` part. */
function toSkill({ catalog, redactor, settings }: Runtime, agent: AgentSummary, index: number) {
  const { agent_id, description, execution_pattern, tools } = agent;
  const inputSchema = catalog.registry.agents.get(agent_id)?.input_schema;
  const [input = "What to do."] = Array.isArray(inputSchema?.examples) ? inputSchema.examples : [];
  const inputRule = inputSchema ? ` Its input must fit this JSON Schema: ${stringifyJson(inputSchema)}` : "";
  const example = {
    invocation_id: `example-${index + 1}`,
    correlation_id: "corr-1",
    causation_id: null,
    agent_id,
    execution_pattern,
    deployment_mode: settings.deploymentMode,
    active_tool_set: tools,
    input: redactor.json(input),
  };
  return {
    id: agent_id,
    name: agent_id,
    description: redactor.text((description || `Runs the agent ${agent_id}.`) + inputRule),
    tags: [execution_pattern],
    examples: [stringifyJson(example)],
  };
}

/** In its wire form. `origin` is the one that the caller used. */
export function agentCard(runtime: Runtime, origin: string): JsonObject {
  const { publicUrl = origin } = runtime.settings;
  return {
    ...PRODUCT,
    supportedInterfaces: [{ url: publicUrl + A2A_PATH, protocolBinding: "JSONRPC", protocolVersion: A2A_VERSION }],
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: false },
    ...bearerSecurity(runtime.settings),
    defaultInputModes: [JSON_TYPE, ...ATTACHMENT_TYPES],
    defaultOutputModes: [JSON_TYPE],
    skills: allAgents(runtime).map((agent, index) => toSkill(runtime, agent, index)),
  };
}

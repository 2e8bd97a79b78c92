import type { Tool } from "@modelcontextprotocol/server";
import { z } from "zod";
import { envelopeSchema } from "../../contract/envelope.ts";
import { invocationSchema } from "../../contract/invocation.ts";
import type { JsonObject } from "../../contract/json.ts";
import { stringifyJson } from "../../contract/json.ts";
import type { AgentSummary } from "../../contract/records.ts";
import { allAgents } from "../../runs/read/agents.ts";
import type { Runtime } from "../../runs/runtime.ts";

type ObjectSchema = { type: "object"; properties: Record<string, JsonObject> };

/** Open to fields that a later release adds, and with no dialect named, as older clients know only draft-07. */
function toJsonSchema(schema: z.ZodObject): ObjectSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(z.object(schema.shape), { io: "input" });
  return rest as ObjectSchema;
}

const ARGUMENTS = toJsonSchema(invocationSchema.omit({ agent_id: true }));
const ENVELOPE = toJsonSchema(envelopeSchema);

/** A schema with references would point at the wrong root once it is nested, so it is only quoted. */
function describeInput(schema: JsonObject | undefined): JsonObject {
  if (!schema) return { ...ARGUMENTS.properties.input };
  const text = stringifyJson(schema);
  return text.includes('"$ref"') ? { description: `JSON that fits this schema: ${text}` } : schema;
}

function toTool({ catalog, redactor }: Runtime, agent: AgentSummary): Tool {
  const { agent_id, description, execution_pattern, tools } = agent;
  const { properties } = ARGUMENTS;
  const inputSchema = catalog.registry.agents.get(agent_id)?.input_schema;
  const toolSet = `The tools that the agent may use in this run, out of: ${tools.join(", ") || "(none)"}.`;
  return {
    name: agent_id,
    description: redactor.text(description || `Runs the agent ${agent_id}.`),
    inputSchema: {
      ...ARGUMENTS,
      properties: {
        ...properties,
        execution_pattern: { ...properties.execution_pattern, enum: [execution_pattern] },
        active_tool_set: { ...properties.active_tool_set, description: toolSet },
        input: redactor.json(describeInput(inputSchema)),
      },
    },
    outputSchema: ENVELOPE,
    annotations: { idempotentHint: true },
  };
}

export function listTools(runtime: Runtime): Tool[] {
  return allAgents(runtime).map((agent) => toTool(runtime, agent));
}

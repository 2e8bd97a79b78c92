import type { JsonObject } from "./json.ts";

/** The OpenAI chat format, as it goes on the wire. */
export type WireToolCall = { id: string; type: "function"; function: { name: string; arguments: string } };

/** A message that goes back to the provider that wrote it has more members than these: see `ProviderData`. */
export type WireMessage = {
  role: string;
  content: string | JsonObject[] | null;
  name?: string;
  tool_calls?: WireToolCall[];
  tool_call_id?: string;
  reasoning_content?: string;
  reasoning?: string;
};

export type OfferedTool = { name: string; description: string; parameters: JsonObject };

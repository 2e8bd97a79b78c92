import {
  type CallToolRequest,
  type CallToolResult,
  ProtocolError,
  ProtocolErrorCode,
} from "@modelcontextprotocol/server";
import type { Envelope } from "../../contract/envelope.ts";
import { Refusal } from "../../contract/errors.ts";
import { stringifyJson } from "../../contract/json.ts";
import { readInvocation } from "../../contract/read-invocation.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { quote } from "../../contract/wording.ts";
import { invoke } from "../../runs/accept.ts";
import { requireRole } from "../../runs/access.ts";
import type { WaitTimeout } from "../../runs/await-rest.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { toProblem, toRefusal } from "../refusals.ts";

/** What the HTTP request around a message says. */
export interface Exchange {
  caller: Caller;
  wait: WaitTimeout;
  traceparent: string | undefined;
}

function textBlocks(...texts: string[]): CallToolResult["content"] {
  return texts.map((text) => ({ type: "text", text }));
}

/** Of an error n8n keeps only the first text, so that says what was done and where the envelope is. */
function causeOf({ invocation_id, failure, actions }: Envelope): string {
  const counts = new Map<string, number>();
  for (const { tool, status } of actions) counts.set(`${tool} ${status}`, (counts.get(`${tool} ${status}`) ?? 0) + 1);
  const done = [...counts].map(([action, count]) => `${action} (${count})`).join(", ") || "none";
  const cause = failure ? `${failure.code}: ${failure.message}` : "cancelled: The run was cancelled.";
  return `${cause} Actions: ${done}. Envelope: GET /v1/invocations/${encodeURIComponent(invocation_id)}`;
}

function resultOf(envelope: Envelope): CallToolResult {
  const text = stringifyJson(envelope);
  return envelope.status === "failed" || envelope.status === "cancelled"
    ? { content: textBlocks(causeOf(envelope), text), structuredContent: envelope, isError: true }
    : { content: textBlocks(text), structuredContent: envelope };
}

/** No `structuredContent`: n8n's client checks even an error's against the output schema, and would hide the cause. */
function refusedResult(refusal: Refusal): CallToolResult {
  const { code, message, retryAfterSeconds } = refusal;
  const retry = retryAfterSeconds === undefined ? "" : ` Try again in ${retryAfterSeconds} s.`;
  return { content: textBlocks(`${code}: ${message}${retry}`, stringifyJson(toProblem(refusal))), isError: true };
}

export async function callAgent(
  runtime: Runtime,
  { caller, wait, traceparent }: Exchange,
  { name, arguments: fields, _meta }: CallToolRequest["params"],
): Promise<CallToolResult> {
  try {
    requireRole(caller, "invoker");
    if (fields?.agent_id && fields.agent_id !== name) {
      const message = `is not the tool's name, ${quote(name)}. Leave it out`;
      throw Refusal.ofFields("invalid_request", [{ path: "agent_id", message }]);
    }
    const request = {
      caller,
      ...readInvocation({ ...fields, agent_id: name }),
      traceparent: typeof _meta?.traceparent === "string" ? _meta.traceparent : traceparent,
    };
    return resultOf(await invoke(runtime, request, wait));
  } catch (error) {
    const refusal = toRefusal(runtime, error);
    // Asked only now, so that a run can still be joined after its agent has left the registry.
    if (runtime.catalog.registry.agents.has(name) || refusal.code === "unavailable") return refusedResult(refusal);
    throw new ProtocolError(
      ProtocolErrorCode.InvalidParams,
      `There is no agent ${quote(name)}. tools/list names them.`,
    );
  }
}

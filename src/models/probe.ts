import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import { isJsonObject, type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import type { HttpClient } from "../outbound/http.ts";
import { unfence } from "./answer-text.ts";
import { endpointOf, isCloudTagged } from "./bindings.ts";
import { AttemptError } from "./errors.ts";
import type { ChatReply, ChatResult } from "./models.ts";
import type { Prompt } from "./prepare.ts";
import { askWindow, requestChat, requestEmbedding, type ServerTraits, unknownServer } from "./requests.ts";
import { tryOnce } from "./retry.ts";
import { isRemoteInOllama } from "./server-window.ts";
import type { Route } from "./transport.ts";

/** In a model's name, or in how a server refuses to chat with it. */
const ONLY_EMBEDS = /embed|bge-|minilm|not support (chat|generat)|not a chat model|logits/i;

const TOOL: OfferedTool = {
  name: "calculator",
  description: "Works out an arithmetic expression.",
  parameters: { type: "object", properties: { expression: { type: "string" } }, required: ["expression"] },
};
const TOOL_TASK: WireMessage = { role: "user", content: "Use the calculator to work out 8113-423+7*755." };
const TOOL_RESULT = "12975";
const ANSWER_TASK: WireMessage = { role: "user", content: "What is 6 times 7?" };
const ANSWER_SCHEMA: JsonObject = { type: "object", properties: { answer: { type: "integer" } }, required: ["answer"] };

const ignore = () => {};

/** What the agents that use a binding ask of it. */
export type Needs = { tools: boolean; schemas: boolean };

/** `detail` says what was shown to work, or else gives the cause and a hint. */
export type Finding = { ok: boolean; detail: string };

type Chat = (prompt: Prompt) => Promise<ChatReply & Pick<ChatResult, "provider">>;
/** Says what the model did wrong, if anything. It rejects if the server refuses. */
type Trial = (chat: Chat) => Promise<string | undefined>;

/**
 * Takes a binding through what an agent does: a tool round trip and a structured answer, in three small real calls. A
 * binding labelled local is reached only at a local address. It never rejects.
 */
export async function probeBinding(
  binding: Binding,
  http: HttpClient,
  signal: AbortSignal,
  needs: Needs = { tools: true, schemas: true },
): Promise<Finding> {
  const endpoint = endpointOf(binding);
  const failed = (detail: string) => ({ ok: false, detail });
  if (!endpoint) return failed(`${binding.model} has no base_url that starts with http:// or https://. Set one.`);
  const subject = `${binding.model} at ${endpoint.origin}`;
  const localOnly = binding.locality === "local";
  const server = unknownServer(endpoint);
  // Each step has the binding's own time limit, as each attempt of a run has.
  const step = async <Result>(work: (route: Route) => Promise<Result>): Promise<Result> => {
    const outcome = await tryOnce(endpoint, { signal, onBlocked: ignore }, (_, limited) =>
      work({ http, endpoint, localOnly, signal: limited }),
    );
    if (outcome instanceof AttemptError) throw outcome;
    return outcome;
  };
  const listener = { onText: ignore, onRestart: ignore };
  const chat: Chat = async (prompt) => {
    const { reply, provider } = await step((route) =>
      requestChat(route, server, prompt, binding.stream ?? false, listener),
    );
    return { ...reply, provider };
  };

  try {
    if (localOnly && (isCloudTagged(binding) || (await step(isRemoteInOllama)))) {
      throw new AttemptError("refused", "is labelled local, but Ollama runs it elsewhere", "Label it external.");
    }
    const finding = await tryAsAgent(chat, needs).catch(async (error: unknown) => {
      // A binding does not say which kind of model it names, so either will do.
      if (!(error instanceof AttemptError && ONLY_EMBEDS.test(`${binding.model} ${error.said}`))) throw error;
      await step((route) => requestEmbedding(route, TOOL.description));
    });
    if (!finding) return { ok: true, detail: `${subject} gives embeddings` };
    await step((route) => askWindow(route, server, true));
    const window = describeWindow(binding, server);
    return { ok: finding.ok && window.ok, detail: `${subject} ${finding.detail} ${window.detail}` };
  } catch (error) {
    if (error instanceof AttemptError) return failed(`${subject} ${error.describe(endpoint.secrets)}`);
    return failed(
      `${subject} did not answer in time. Check that the server is running; a model that is loading needs longer.`,
    );
  }
}

/** A model that falls short fails the check only if some agent needs what it lacks. */
async function tryAsAgent(chat: Chat, needs: Needs): Promise<Finding> {
  const trials: [name: string, Trial, isNeeded: boolean][] = [
    ["a tool round trip", tryTool, needs.tools],
    ["a structured answer", tryAnswer, needs.schemas],
  ];
  const passed: string[] = [];
  const shortfalls: string[] = [];
  let ok = true;
  for (const [name, trial, isNeeded] of trials) {
    const error = await trial(chat);
    if (error === undefined) passed.push(name);
    else shortfalls.push(`It failed ${name}${isNeeded ? "" : ", which no agent needs"}: ${error}`);
    ok &&= error === undefined || !isNeeded;
  }
  return { ok, detail: [passed.length > 0 ? `made ${passed.join(" and ")}.` : "answers.", ...shortfalls].join(" ") };
}

async function tryTool(chat: Chat): Promise<string | undefined> {
  const { content, calls, defect, provider } = await chat({ messages: [TOOL_TASK], tools: [TOOL] });
  if (defect === "call_as_text") return "it wrote the call as text. Turn on the server's tool parser.";
  if (!provider) return "it called no tool. Choose a model that can, and turn on the server's tool parser.";
  const invalid = calls.find(({ fault }) => fault);
  if (invalid) return `its call could not be read. ${invalid.fault}`;
  const tool_calls = calls.map(({ name, arguments: args }, index) => ({
    id: String(index),
    type: "function" as const,
    function: { name, arguments: stringifyJson(args) },
  }));
  const results = tool_calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: TOOL_RESULT }));
  const answer = await chat({
    messages: [TOOL_TASK, { role: "assistant", content: content || null, tool_calls }, ...results],
    tools: [TOOL],
    originOf: (id) => ({ provider, index: Number(id) }),
  });
  const hasAnswered = answer.calls.length === 0 && !answer.defect;
  return hasAnswered ? undefined : "it gave no answer after the tool's result. Check the server's chat template.";
}

async function tryAnswer(chat: Chat): Promise<string | undefined> {
  const { content } = await chat({ messages: [ANSWER_TASK], tools: [], schemas: [ANSWER_SCHEMA] });
  const value = parseJson(unfence(content));
  const fits = isJsonObject(value) && Number.isInteger(value.answer);
  return fits ? undefined : "its answer did not fit the schema. Check response_format, or choose another model.";
}

function describeWindow({ context_tokens: declared }: Binding, { window, isOllama }: ServerTraits): Finding {
  const tokens = window?.tokens;
  if (tokens === undefined) {
    const detail = `The server does not state its window${declared ? `; context_tokens is ${declared}` : ""}.`;
    return { ok: true, detail };
  }
  const stated = `Its window is ${tokens} tokens`;
  if (declared === undefined || declared <= tokens) return { ok: true, detail: `${stated}.` };
  const hint = isOllama ? "Set OLLAMA_CONTEXT_LENGTH where Ollama runs, or" : "Widen the server's window, or";
  return { ok: false, detail: `${stated}, not the ${declared} of context_tokens. ${hint} lower context_tokens.` };
}

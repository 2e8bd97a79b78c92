import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import type { Approval, Envelope } from "../../src/contract/envelope.ts";
import { listenOnLoopback, respond } from "../../test/support/loopback.ts";
import type { Dice } from "./dice.ts";

const LONGEST_CALL_MS = 60;
const RATES = { modelError: 0.02, toolCutOff: 0.02, receiverError: 0.25, receiverDrop: 0.03, receiverHang: 0.002 };
/** So that the wait for the last delivery stays short. */
const MAX_RECEIVER_ERRORS = 2;

export interface ToolHit {
  tool: string;
  key: string;
  /** One for each action that the model means, however often it is asked. */
  deed: string;
  arguments: { run: string; agent: string; amount: number };
  at: number;
}

type Message = { role: string; content: string };

function scriptedReply(messages: Message[], dice: Dice) {
  const [role, agent] = String(messages[0].content).split(/\s/);
  const run = messages[1].content;
  const turn = messages.filter((message) => message.role === "assistant").length;
  if (role === "critic") return { content: '{"approved":true}' };
  const sometimes = (tool: string, share: number) => (dice(run, agent, tool) < share ? [tool] : []);
  const steps = [
    ["look", "note", ...sometimes("wipe", 0.1)],
    ["send", ...sometimes("pay", 0.4)],
  ];
  const names = role === "boss" ? [["delegate_to_panel", "delegate_to_own"]][turn] : steps[turn];
  if (!names) return { content: '{"vote":"yes"}' };
  const text = JSON.stringify(role === "boss" ? { task: run } : { run, agent, amount: 10 });
  return {
    content: null,
    tool_calls: names.map((name) => ({ id: "call_0", type: "function", function: { name, arguments: text } })),
  };
}

export type World = Awaited<ReturnType<typeof startWorld>>;

/** All that is outside the service: the model, the tools and the receivers, each failing now and then. */
export async function startWorld(dice: Dice, webhookSecret: string, onApproval: (approval: Approval) => void) {
  const verifier = new Webhook(webhookSecret);
  const seen = {
    hits: [] as ToolHit[],
    callbacks: new Map<string, Envelope[]>(),
    closedApprovals: new Set<string>(),
    badSignatures: 0,
  };
  const tries = new Map<string, number>();
  const nextTry = (what: string) => tries.set(what, (tries.get(what) ?? 0) + 1).get(what) ?? 0;

  async function model(response: ServerResponse, { messages }: { messages: Message[] }) {
    const question = JSON.stringify([messages[0].content, messages[1].content, messages.length]);
    await sleep(dice(question) * LONGEST_CALL_MS);
    if (dice(question, "error") < RATES.modelError && nextTry(question) === 1)
      return respond(response, { status: 503 });
    const message = { role: "assistant", ...scriptedReply(messages, dice) };
    respond(response, { body: { choices: [{ message, finish_reason: message.content ? "stop" : "tool_calls" }] } });
  }

  async function tool(response: ServerResponse, name: string, key: string, args: ToolHit["arguments"]) {
    const deed = `${args.run} ${args.agent} ${name}`;
    seen.hits.push({ tool: name, key, deed, arguments: args, at: performance.now() });
    await sleep(dice(deed) * LONGEST_CALL_MS);
    if (dice(deed, "cut") < RATES.toolCutOff && nextTry(deed) === 1) response.destroy();
    else respond(response, { body: { ok: true } });
  }

  function receive(response: ServerResponse, path: string, headers: Record<string, string>, text: string) {
    try {
      verifier.verify(text, headers);
    } catch {
      seen.badSignatures += 1;
      return respond(response, { status: 401 });
    }
    const body = JSON.parse(text);
    const isCallback = path.startsWith("/callback");
    const attempt = nextTry(headers["webhook-id"]);
    const suffers = (fault: keyof typeof RATES) =>
      attempt <= MAX_RECEIVER_ERRORS &&
      dice(body.invocation_id ?? body.data.invocation_id, path, attempt, fault) < RATES[fault];
    if (suffers("receiverHang")) return;
    if (suffers("receiverDrop")) return void response.destroy();
    if (suffers("receiverError")) {
      return respond(
        response,
        isCallback ? { status: 409, body: { message: "The execution is running already" } } : { status: 500 },
      );
    }
    if (isCallback) seen.callbacks.set(body.invocation_id, [...(seen.callbacks.get(body.invocation_id) ?? []), body]);
    else if (body.type === "approval.requested") onApproval(body.data);
    else if (body.type === "approval.closed") seen.closedApprovals.add(body.data.approval_id);
    respond(response, {});
  }

  const server = await listenOnLoopback(({ url = "", headers }, response, text) => {
    if (url.startsWith("/v1")) return model(response, JSON.parse(text));
    if (url.startsWith("/tool/"))
      return tool(response, url.slice("/tool/".length), String(headers["idempotency-key"]), JSON.parse(text));
    return receive(response, url, headers as Record<string, string>, text);
  });
  return { url: server.url, close: server.close, seen };
}

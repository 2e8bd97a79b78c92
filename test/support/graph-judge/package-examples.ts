import { expect } from "vitest";
import type { Api } from "../api.ts";
import type { Blueprint, Deployment } from "../deployment.ts";
import type { ModelRequest, ModelScript } from "../model-server.ts";

// What the tests of examples/packages share, whether the packages are this checkout's or a project's own.

const SHOP_TOOLS = ["look_up_order", "refund"];
export const TODOS = [{ content: "Refund o1", status: "in_progress" }];
/** The registry asks a person about a refund of this amount. */
export const LARGE = 250;

/** Each example, with the kinds of approval that a large refund needs, and the model calls of the whole run. */
export const EXAMPLES: [agent: string, pauses: string[], modelCalls: number][] = [
  ["supervisor", ["tool_call"], 5],
  ["swarm", ["tool_call"], 4],
  ["deep-agent", ["tool_call"], 7],
  ["human-in-the-loop", ["input", "tool_call"], 3],
];

export function examplesIn(folder: string): Blueprint {
  return { registry: { agents: {} }, env: ({ TOOL_URL }) => ({ GRAPHS_DIR: folder, SHOP_URL: TOOL_URL }) };
}

function callsToMake({ system, body }: ModelRequest, amount: number): [string, object][] {
  const offered: string[] = body.tools?.map((tool: { function: { name: string } }) => tool.function.name) ?? [];
  if (!system.includes("You handle refunds")) {
    if (!offered.includes("task")) return [["transfer_to_billing", {}]];
    return [
      ["write_file", { file_path: "/notes.md", content: "o1 is with billing" }],
      ["task", { subagent_type: "billing", description: "Refund o1." }],
      ["read_file", { file_path: "/notes.md" }],
    ];
  }
  const ifOffered = (prefix: string, args: object) =>
    offered.filter((name) => name.startsWith(prefix)).map((name): [string, object] => [name, args]);
  return [
    ...(offered.includes("read_file") ? [] : ifOffered("write_todos", { todos: TODOS })),
    ["look_up_order", { order: "o1" }],
    ["refund", { order: "o1", amount }],
    ...ifOffered("extract-", { order: "o1", refunded: amount }),
  ];
}

/** Plays every agent of the examples. Billing asks for the refund, offered or not. An answer quotes all that it heard. */
function shopModel(amount: number): ModelScript {
  return (request) => {
    const made = request.messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function.name));
    const next = callsToMake(request, amount).find(([name]) => !made.includes(name));
    if (next) return { calls: [{ name: next[0], arguments: next[1] }] };
    const heard = request.messages.filter(({ role }) => role === "tool" || role === "assistant");
    return heard.map(({ content }) => (typeof content === "string" ? content : JSON.stringify(content))).join(" ");
  };
}

/** Sets the stand-ins up for one run, and starts it. */
export async function startRefund(shop: Deployment, api: Api, amount: number, fields: Record<string, unknown>) {
  shop.model.requests.length = 0;
  shop.tools.requests.length = 0;
  shop.model.script(shopModel(amount));
  shop.tools.handle(({ path, body }) => ({ body: path === "/refund" ? `refunded ${body.amount}` : "total 300" }));
  return (await api.invoke({ active_tool_set: SHOP_TOOLS, ...fields })).body;
}

export const refundsAt = (shop: Deployment) => shop.tools.at("/refund").map(({ body }) => body);

export async function expectRefusalOutsideToolSet(shop: Deployment, api: Api, agent_id: string) {
  let run = await startRefund(shop, api, LARGE, { agent_id, active_tool_set: ["look_up_order"] });
  // The middleware asks before the call reaches the gate, and a person's yes must not widen the tool set.
  if (run.approvals?.[0]?.kind === "input") run = (await api.decide(run.approvals[0])).body;
  expect(run).toMatchObject({ status: "succeeded", failure: null, warnings: [] });
  const refusals = run.events.filter(({ type }: { type: string }) => type === "agent.tool.unauthorized");
  expect(refusals).toMatchObject([{ data: { tool: "refund" } }]);
  expect(shop.tools.requests.map(({ path }) => path)).toEqual(["/look-up-order"]);
  expect(JSON.stringify(shop.model.requests.map(({ body }) => body.tools))).not.toContain('"name":"refund"');
}

/** `restart` ends the replica and gives a new one. It is called at each pause. */
export async function expectResumeAfterRestart(
  shop: Deployment,
  first: Api,
  restart: () => Promise<Api>,
  [agent_id, pauses, modelCalls]: (typeof EXAMPLES)[number],
) {
  let run = await startRefund(shop, first, LARGE, { agent_id });
  for (const kind of pauses) {
    expect(run).toMatchObject({ status: "awaiting_approval", failure: null });
    const pending = run.approvals.filter(({ status }: { status: string }) => status === "pending");
    expect(pending).toMatchObject([{ kind }]);
    expect(refundsAt(shop)).toEqual([]);
    run = (await (await restart()).decide(pending[0])).body;
  }
  expect(run).toMatchObject({ status: "succeeded", failure: null, warnings: [] });
  expect(run.output).toContain(`refunded ${LARGE}`);
  if (agent_id === "deep-agent") expect(run.output).toContain("o1 is with billing");
  expect(shop.tools.requests.map(({ path, body }) => [path, body])).toEqual([
    ["/look-up-order", { order: "o1" }],
    ["/refund", { order: "o1", amount: LARGE }],
  ]);
  expect([shop.model.requests.length, run.usage.model_calls]).toEqual([modelCalls, modelCalls]);
}

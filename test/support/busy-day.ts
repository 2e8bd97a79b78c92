import type { Api } from "./api.ts";
import { ASYNC } from "./api.ts";
import { ACCEPTED, callbackTool } from "./callbacks.ts";
import { type Blueprint, type Deployment, httpTool, iterativeAgent } from "./deployment.ts";
import type { startPolicyServer } from "./policy-server.ts";
import { allow } from "./policy-server.ts";

const TOOLS = ["send", "pay", "wipe", "frozen", "judged", "job"];
const binding = { base_url: "${MODEL_URL}", model: "test-model", locality: "local" };

export const BUSY_REGISTRY: Blueprint["registry"] = {
  models: { default: [{ ...binding, price: { input: 1000, output: 1000 } }] },
  tools: {
    send: httpTool("send"),
    pay: httpTool("pay", { approval: "always" }),
    wipe: httpTool("wipe", { rules: [{ when: "true", deny: "Never." }] }),
    frozen: httpTool("frozen"),
    judged: httpTool("judged"),
    job: callbackTool("job"),
  },
  agents: { agent: iterativeAgent(TOOLS), idle: iterativeAgent() },
};

/**
 * Leaves one of all that an operator watches: a pending approval, a run that waits for each of a stop, the policy
 * server and a tool, a failing delivery, a denial, a call out of scope, a failed run and a refused request.
 */
export async function haveBusyDay(
  { model, tools }: Pick<Deployment, "model" | "tools">,
  policy: Awaited<ReturnType<typeof startPolicyServer>>,
  [first, second]: Api[],
) {
  model.script(({ turn, body }) =>
    turn === 0 ? { calls: [{ name: body.messages.at(-1).content, arguments: {} }] } : "Done.",
  );
  const answers = { "/wait": { status: 503, headers: { "retry-after": "3600" } }, "/job": ACCEPTED };
  tools.handle(({ path }) => answers[path]);
  policy.answer(({ action }) => (action.name === "judged" ? { status: 503 } : allow()));
  const calling = (input: string, more = {}) => ({ input, active_tool_set: TOOLS, ...more });
  const { body: stop } = await first.send("POST", "/v1/stops", { tool: "frozen", reason: "A drill." });
  const { body: paused } = await first.invoke(calling("pay"));
  await first.invoke(calling("wipe"));
  await second.invoke(calling("wipe"));
  await second.invoke(calling("a name that the model made up"));
  await second.invoke(calling("send", { limits: { max_steps: 1 } }));
  await second.invoke(calling("send", { agent_id: "a name that the caller made up" }));
  const { body: unheard } = await first.invoke(calling("send", { callback_url: `${tools.url}/wait` }));
  const { body: stopped } = await second.invoke(calling("frozen"), ASYNC);
  const { body: unjudged } = await first.invoke(calling("judged"), ASYNC);
  const { body: working } = await second.invoke(calling("job"), ASYNC);
  return { stop, paused, unheard, stopped, unjudged, working };
}

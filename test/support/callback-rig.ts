import { expect } from "vitest";
import { ASYNC } from "./api.ts";
import { ACCEPTED, callBack, callbackTool, PUBLIC_URL, waitingFor } from "./callbacks.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "./deployment.ts";
import { graphAgents, graphFile } from "./graph-files.ts";
import type { ToolRequest } from "./tool-server.ts";

export const SECRET = "a-secret-of-the-tool";
const BRIEF = { callback: { timeout_ms: 1 } };
export const tools = {
  job: callbackTool("job", { max_result_bytes: 400, headers: { authorization: "${JOB_KEY}" } }),
  late: callbackTool("late", BRIEF),
  lookup: callbackTool("lookup", { effect: "read", untrusted: true, vouches: { email: "result.owner" } }),
  upsert: callbackTool("upsert", { effect: "idempotent", ...BRIEF }),
  sleepy: callbackTool("sleepy", { callback: { timeout_ms: 500 } }),
  send: httpTool("send"),
  pay: httpTool("pay", { approval: "always" }),
  mail: httpTool("mail", { authority: { to: "email" }, parameters: { properties: { to: { type: "string" } } } }),
};
export const TOOLS = Object.keys(tools);
const graphs = graphAgents(TOOLS, {
  coded: graphFile(`return row(["work", async () => ({ log: [await use("send"), await use("job")] })]);`),
  failing: graphFile(
    `return row(["work", () => Promise.all([use("job"), use("send").then(() => Promise.reject(new Error("No.")))])]);`,
  ),
});

export type Turn = Parameters<typeof callsInTurn>[number];

/** Shares a deployment whose tools call back among the tests of a file, with ways to bring a run to its wait. */
export function shareCallbackRig() {
  const service = shareDeployment({
    registry: {
      tools,
      agents: {
        ...graphs.agents,
        agent: iterativeAgent(TOOLS),
        other: iterativeAgent([], { prompt: "You are the other." }),
        boss: { ...iterativeAgent(TOOLS), execution_pattern: "hierarchical", prompt: "You lead.", workers: ["agent"] },
        panel: { execution_pattern: "consensus", voters: ["agent", "other"], decision_scope: { tools: TOOLS } },
        writer: {
          execution_pattern: "reflect-and-revise",
          generator: "agent",
          critic: "other",
          decision_scope: { tools: TOOLS },
        },
      },
    },
    files: graphs.files,
    env: { PUBLIC_URL, JOB_KEY: SECRET },
  });

  async function start(turns: Turn[], fields: object = {}) {
    service.model.script(callsInTurn(...turns));
    return (await service.api.invoke({ active_tool_set: TOOLS, ...fields }, ASYNC)).body;
  }

  const sent = (tool: string, count = 1) => service.tools.waitFor(({ path }) => path === `/${tool}`, count);
  const acceptAll = () => service.tools.handle(({ headers }) => (headers["callback-url"] ? ACCEPTED : undefined));
  const back = (request: ToolRequest, body?: unknown) => callBack(service.api, request, body);

  async function waitingRun(tool = "job", fields: object = {}) {
    acceptAll();
    const count = service.tools.at(`/${tool}`).length + 1;
    const run = await waitingFor(1, service.api, await start([[[tool]]], fields));
    return { run, request: await sent(tool, count) };
  }

  async function runInDoubt() {
    acceptAll();
    const count = service.tools.at("/late").length + 1;
    const run = await service.api.rested(await start([[["late"]]]));
    expect(run.approvals).toMatchObject([
      { kind: "unknown_outcome", reason: expect.stringContaining("did not call back") },
    ]);
    return { run, approval: run.approvals[0], request: await sent("late", count) };
  }

  return { service, start, sent, acceptAll, back, waitingRun, runInDoubt };
}

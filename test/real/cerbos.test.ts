import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { stringify } from "yaml";
import { ASYNC } from "../support/api.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { type Call, doing, eventsOf, obedient, statusesOf, waiting } from "../support/obedient.ts";
import { freePort } from "../support/server-process.ts";
import { npmPeer } from "./peers.ts";
import { createWorkplace } from "./program.ts";

const VERSION = "0.51.0";
const BUILD = `cerbos-${process.platform}-${process.arch}`;

// Cerbos takes the subject's type as its role.
const POLICY = {
  apiVersion: "api.cerbos.dev/v1",
  resourcePolicy: {
    resource: "tool_call",
    version: "default",
    rules: [
      ["refund", "R.attr.arguments.amount <= 100 && P.id == 'agent' && P.attr.tenant == 'default'"],
      ["pay", "R.attr.effect == 'unsafe' && !('mallory' in R.attr.approved_by)"],
    ].map(([action, expr]) => ({
      actions: [action],
      roles: ["agent"],
      effect: "EFFECT_ALLOW",
      condition: { match: { expr } },
    })),
  },
};

const [httpPort, grpcPort] = [await freePort(), await freePort()];
const cerbosUrl = `http://127.0.0.1:${httpPort}`;
const workplace = createWorkplace();
afterAll(workplace.close);
const tools = { refund: httpTool("refund"), pay: httpTool("pay", { approval: "always" }), unlisted: httpTool("x") };
const service = shareDeployment({
  registry: { tools, agents: { agent: iterativeAgent(Object.keys(tools)) } },
  env: { POLICY_URL: `${cerbosUrl}/access/v1/evaluation` },
});

async function startCerbos() {
  const program = join(await npmPeer("cerbos", VERSION), "..", "@cerbos", BUILD, BUILD);
  workplace.write("policies/tool_call.yaml", stringify(POLICY));
  const config = workplace.write(
    "cerbos.yaml",
    stringify({
      server: { httpListenAddr: `127.0.0.1:${httpPort}`, grpcListenAddr: `127.0.0.1:${grpcPort}` },
      storage: { driver: "disk", disk: { directory: join(workplace.folder, "policies") } },
      telemetry: { disabled: true },
    }),
  );
  const isReady = async () => (await fetch(`${cerbosUrl}/_cerbos/health`)).ok;
  return workplace.serve(program, ["server", "--config", config], { CERBOS_NO_TELEMETRY: "1" }, isReady);
}

let cerbos: Awaited<ReturnType<typeof startCerbos>>;
beforeAll(async () => {
  cerbos = await startCerbos();
});
beforeEach(() => service.model.script(obedient));

const run = async (...turns: Call[][]) =>
  (await service.api.invoke({ active_tool_set: Object.keys(tools), input: doing(...turns) })).body;
const paths = () => service.tools.requests.map(({ path }) => path);

test("Cerbos allows and denies by a call's arguments, its tool and who approved it", async () => {
  const ended = await run([["refund", { amount: 100 }]], [["refund", { amount: 101 }]], [["unlisted"]]);
  expect(statusesOf(ended)).toEqual(["succeeded", "rejected", "rejected"]);
  const verdicts = await eventsOf(service.api, ended, "policy.evaluated");
  expect(verdicts).toMatchObject([{ verdict: "allow" }, { verdict: "deny" }, { verdict: "deny" }]);
  const paused = await run([["pay"]]);
  const { body } = await service.api.decide(paused.approvals[0], { decision: "approve", reviewer: "mallory" });
  expect(statusesOf(body)).toEqual(["rejected"]);
  expect(service.tools.requests).toMatchObject([{ path: "/refund", body: { amount: 100 } }]);
});

test("killed in mid-run and restarted, it loses no approved call", async () => {
  const { api } = service;
  const [inFlight, approvedLate] = [await run([["pay"]], [["refund", { amount: 5 }]]), await run([["pay"]])];
  const { opened, open } = latch();
  service.tools.handle(() => opened);
  await api.decide(inFlight.approvals[0], { decision: "approve" }, ASYNC);
  await service.tools.waitFor(() => true);

  await cerbos.stop();
  open();
  await api.decide(approvedLate.approvals[0], { decision: "approve" }, ASYNC);
  for (const held of [inFlight, approvedLate])
    expect((await waiting(api, held)).waiting).toMatchObject([{ kind: "policy" }]);
  expect(paths()).toEqual(["/pay"]);

  cerbos = await startCerbos();
  const ended = [await api.rested(inFlight), await api.rested(approvedLate)];
  expect(ended.map(statusesOf)).toEqual([["succeeded", "succeeded"], ["succeeded"]]);
  expect(paths().sort()).toEqual(["/pay", "/pay", "/refund"]);
  expect(await eventsOf(api, approvedLate, "approval.requested")).toHaveLength(1);
});

import { expect, onTestFinished, test } from "vitest";
import { openForEvents } from "../../src/runs/open.ts";
import { startService } from "../../src/service/start-service.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { findRun, type RunRow } from "../../src/store/run-rows.ts";
import { insertStop, markLifted } from "../../src/store/stops.ts";
import { apiAt } from "../support/api.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { eventually } from "../support/store.ts";

test("only stored intents reach the ledger, and a replica learns of stops from its heartbeat", async () => {
  const tools = { pay: httpTool("pay", { approval: "always" }), mail: httpTool("mail", { approval: "always" }) };
  const deployment = await deploy({ registry: { tools, agents: { agent: iterativeAgent(["pay", "mail"]) } } });
  const { url, runtime, stop } = await startService(loadSettings(deployment.env, deployment.folder), {
    logTo: { write() {} },
  });
  onTestFinished(stop);
  const { store, stops } = runtime;
  const api = apiAt(url);
  deployment.model.script(callsInTurn([["pay"], ["mail"]]));
  const { invocation_id } = (await api.invoke({ active_tool_set: ["pay", "mail"] })).body;
  const open = async () => openForEvents(runtime, (await findRun(store, "default", invocation_id)) as RunRow);
  const { stop_id } = await insertStop(store, "default", { tool: "pay", agent_id: null, reason: "Hold on.", by: null });

  const recorder = await open();
  const { revision } = recorder.journal.position;
  const calls = [...recorder.ledger.toolCalls.values()];
  const outcomes = await Promise.all(
    calls.map(async ({ id, tool, chain }) => {
      const stopped = await recorder.commitIntent({ call_id: id, tool, attempt: 1 }, { tool, agentIds: chain });
      return [tool, stopped?.stop_id];
    }),
  );
  expect(Object.fromEntries(outcomes)).toEqual({ pay: stop_id, mail: undefined });
  expect(recorder.journal.position.revision).toBe(revision + 1);
  for (const { ledger } of [recorder, await open()]) {
    const attempts = [...ledger.toolCalls.values()].map(({ tool, attempts }) => [tool, attempts]);
    expect(Object.fromEntries(attempts)).toEqual({ pay: 0, mail: 1 });
  }
  expect(await api.read(invocation_id, "/audit")).toMatchObject({ valid: true });

  const matching = () => stops.matching("default", { tool: "pay", agentIds: ["agent"] });
  await eventually(() => expect(matching()?.reason).toBe("Hold on."));
  recorder.record("invocation.waiting", { waiting: [{ kind: "stop", stop_id, tool: "pay", agent_id: null }] });
  await recorder.commit({ status: "running", waitsFor: { stopIds: [stop_id] } });
  expect((await api.get("/metrics")).body).toMatch(/runs_waiting{kind="stop"} 1\n[\s\S]*stops_in_force 1\n/);
  expect((await api.cancel(invocation_id)).body.status).toBe("cancelled");
  const { items } = (await api.get("/v1/actions")).body;
  expect(Object.fromEntries(items.map(({ tool, status }: Record<string, string>) => [tool, status]))).toEqual({
    pay: "failed",
    mail: "unknown",
  });
  await markLifted(store, "default", stop_id, null);
  await eventually(() => expect(matching()).toBeUndefined());
  expect((await api.read(invocation_id)).status).toBe("cancelled");
});

import { describe, expect, onTestFinished, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { resealAll } from "../../src/store/reseal.ts";
import { ASYNC } from "../support/api.ts";
import {
  ACCEPTED,
  addressOf,
  callBack,
  callbackTool,
  PUBLIC_URL,
  succeeding,
  waitingFor,
} from "../support/callbacks.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { silence } from "../support/latch.ts";
import { openWith } from "../support/store.ts";

const [OLD, NEW] = ["old", "new"].map((id, index) => ({ id, key: Buffer.alloc(32, index + 1) }));
const withKey = ({ id, key }: typeof OLD) => ({ ENCRYPTION_KEYS: `${id}:${key.toString("base64")}` });

describe.skipIf(!canDump)("what is stored of callbacks", () => {
  const service = shareDeployment({
    registry: {
      tools: { job: callbackTool("job"), upsert: httpTool("upsert", { effect: "idempotent" }) },
      agents: { agent: iterativeAgent(["job", "upsert"]), plain: iterativeAgent(["upsert"]) },
    },
    env: { PUBLIC_URL, SHUTDOWN_TIMEOUT_MS: "1", ...withKey(OLD) },
  });

  test("a run that may use one is kept from format 1 replicas from its start, and no other is", async () => {
    for (const agent_id of ["agent", "plain"]) await service.api.invoke({ agent_id });
    const marked = await service.database.query("select agent_id from synedrix.runs where guard is not null");
    expect(marked).toEqual([{ agent_id: "agent" }]);
  });

  test("one that is not in the journal yet is sealed, outlives a change of key, and goes with its run", async () => {
    const start = async (...calls: [string][]) => {
      service.model.script(callsInTurn(calls));
      return (await service.api.invoke({ active_tool_set: ["job", "upsert"] }, ASYNC)).body;
    };
    service.tools.handle(({ path }) => (path === "/job" ? ACCEPTED : silence()));
    const waiting = await waitingFor(1, service.api, await start(["job"]));
    const busy = await start(["job"], ["upsert"]);
    const events = async () => JSON.stringify(await service.api.read(busy, "/events"));
    await expect.poll(events, { timeout: 10_000 }).toContain("tool.accepted");
    const [first, second] = service.tools.at("/job");
    await callBack(service.api, second, succeeding("private-result"));
    await service.api.stop();
    expect(await service.database.query("select from synedrix.callbacks where body is not null")).toHaveLength(1);
    const dump = await readableDump(service.database.url);
    expect([dump.includes("private-result"), dump.includes(addressOf(first).slice(-32))]).toEqual([false, false]);

    const database = await openWith({ databaseUrl: service.database.url });
    onTestFinished(() => database.close());
    await resealAll(database, createCodec([NEW, OLD]));
    service.tools.handle(() => undefined);
    service.api = await service.start(withKey(NEW));
    expect((await service.api.rested(busy)).output).toBe('done: private-result | {"ok":true}');
    await callBack(service.api, first);
    expect((await service.api.rested(waiting)).output).toBe("done: built");
    for (const run of [waiting, busy]) await service.api.send("DELETE", `/v1/invocations/${run.invocation_id}`);
    expect(await service.database.query("table synedrix.callbacks")).toEqual([]);
  });
});

import { once } from "node:events";
import { get } from "node:http";
import { createParser } from "eventsource-parser";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphFile } from "../support/graph-files.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

type Run = { invocation_id: string };
type Item = { event?: string; id?: string; data: ReturnType<typeof JSON.parse> };

const ALL = "values,updates,tokens";
const service = shareDeployment({
  registry: {
    tools: { lookup: httpTool("lookup", { effect: "read" }), pay: httpTool("pay", { approval: "always" }) },
    agents: {
      agent: iterativeAgent(["lookup", "pay"]),
      steps: iterativeAgent(["pay"], { graph: "./steps.ts" }),
      bulky: iterativeAgent([], { graph: "./bulky.ts" }),
    },
  },
  files: {
    "steps.ts": graphFile(`const turn = () => new Promise((done) => setTimeout(done, 5));
      return row(["a", async () => ({ log: await ask("a") })], ["b", async () => ({ log: await use("pay") })], ["c", () => ({ log: "c" })])
        .addConditionalEdges("c", () => turn().then(() => END));`),
    "bulky.ts":
      graphFile(`return row(["ask", () => ({ input: interrupt("go?").repeat(500_000) })], ["n", () => ({ log: 1 })])
      .addConditionalEdges("n", ({ log }) => (log.length < 30 ? "n" : END));`),
  },
});

/** Another replica, where the database allows one. */
let other: Api;
beforeAll(async () => {
  other = hasPostgres ? await service.start() : service.api;
});

async function open(api: Api, run: Run, modes = "", headers = {}) {
  const url = `${api.url}/v1/invocations/${run.invocation_id}/events${modes && `?stream=${modes}`}`;
  const request = get(url, { headers: { accept: "text/event-stream", ...headers } });
  onTestFinished(() => void request.destroy());
  const [response] = await once(request, "response");
  return response.setEncoding("utf8");
}

function follow(response: AsyncIterable<string>) {
  const items: Item[] = [];
  const parser = createParser({ onEvent: ({ event, id, data }) => items.push({ event, id, data: JSON.parse(data) }) });
  const ended = (async () => {
    for await (const text of response) parser.feed(text);
    return items;
  })();
  return { items, ended, of: (event: string) => items.filter((item) => item.event === event).map(({ data }) => data) };
}

const start = async (fields: object = {}, headers?: typeof ASYNC) =>
  (await service.api.invoke({ active_tool_set: ["lookup", "pay"], ...fields }, headers)).body;

test("another replica streams the log live, through a pause, and ends with the run", async () => {
  service.model.script(callsInTurn([["pay"]]));
  const run = await start({}, ASYNC);
  const stream = follow(await open(other, run));
  await eventually(() => expect(stream.of("invocation.paused")).toHaveLength(1));
  await service.api.decide(stream.of("approval.requested")[0].data);
  const items = await stream.ended;
  expect(items.map(({ data }) => data)).toEqual((await other.read(run, "/events")).items);
  expect(items.map(({ id }) => id)).toEqual(items.map((_, index) => String(index + 1)));
});

test("values follow the checkpoints, updates the nodes, and Last-Event-ID loses neither", async () => {
  const paused = await start({ agent_id: "steps" });
  await service.api.decide(paused.approvals[0]);
  const whole = follow(await open(other, paused, ALL));
  const items = await whole.ended;
  const checkpoints: { checkpoint_id: string }[] = (await other.read(paused, "/checkpoints")).items.reverse();
  expect(whole.of("values").map((each) => each.checkpoint_id)).toEqual(checkpoints.map((each) => each.checkpoint_id));
  expect(whole.of("values").at(-1).values.log).toEqual(["ok", '{"ok":true}', "c"]);
  expect(whole.of("updates").map(({ node, update }) => node + update.log)).toEqual(["aok", 'b{"ok":true}', "cc"]);
  expect(whole.of("tokens")).toMatchObject([{ agent_id: "steps", text: "ok" }]);

  for (const [index, { id }] of items.slice(0, -1).entries()) {
    if (id === undefined) continue;
    const rest = await follow(await open(other, paused, ALL, { "last-event-id": id })).ended;
    expect(rest, `after ${id}`).toEqual(items.slice(index + 1));
  }
});

test.each(["the same", "another"])("tokens reach a reader on %s replica while the model speaks", async (where) => {
  let stream: ReturnType<typeof follow> | undefined;
  const said = () =>
    stream
      ?.of("tokens")
      .map(({ text }) => text)
      .join("");
  async function* chunks() {
    yield "The first half, ";
    await eventually(() => expect(said()).toContain("The first"));
    yield "and the second.";
  }
  // The run is kept busy until its replica has heard that somebody reads tokens.
  service.model.script(async ({ body, turn }) => {
    if (body.stream) return { chunks: chunks() };
    await new Promise((done) => setTimeout(done, 500));
    return { calls: [{ name: "lookup", arguments: { turn } }] };
  });
  const run = await start({}, ASYNC);
  stream = follow(await open(where === "another" ? other : service.api, run, "tokens"));
  await stream.ended;
  expect(said()).toBe("The first half, and the second.");
  expect(stream.of("tokens").length).toBeGreaterThan(1);
});

test("a reader who takes nothing holds up nothing, and misses nothing", async () => {
  const paused = await start({ agent_id: "bulky" });
  const unread = await open(service.api, paused, "values");
  const { body } = await service.api.decide(paused.approvals[0], { decision: "resolve", value: "x" });
  expect(body.status).toBe("succeeded");
  const stream = follow(unread);
  expect((await stream.ended).at(-1)?.event).toBe("invocation.ended");
  expect(stream.of("values")).toHaveLength(33);
});

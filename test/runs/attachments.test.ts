import { hash, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client/client.ts";
import { createCodec } from "../../src/store/codec.ts";
import { eraseEndedBefore } from "../../src/store/erasure.ts";
import { resealAll } from "../../src/store/reseal.ts";
import { createStore } from "../../src/store/store.ts";
import { invocation } from "../support/api.ts";
import { command } from "../support/command.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { Body } from "../support/dialects.ts";
import { canDump, readableDump } from "../support/dump.ts";
import type { ModelRequest } from "../support/model-server.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { hasPostgres } from "../support/postgres.ts";
import { attached, dataUrlOf, samplePdf, samplePng } from "../support/sample-files.ts";
import { openWith } from "../support/store.ts";

const collector = await startOtlpReceiver();
afterAll(() => collector.close());

const binding = (more: object) => [{ base_url: "${MODEL_URL}", model: "test-model", locality: "local", ...more }];
const service = shareDeployment({
  registry: {
    models: {
      default: binding({}),
      responses: binding({ api: "responses" }),
      ollama: binding({ model: "ollama" }),
      small: binding({ context_tokens: 8000 }),
    },
    tools: {
      pay: httpTool("pay", { approval: "always" }),
      send: httpTool("send"),
      file: httpTool("file", { rules: [{ when: "size(attachments) > 1", deny: "One at a time." }] }),
    },
    agents: {
      agent: iterativeAgent(["pay", "send"], { redact: ["\\d{9}"] }),
      filer: iterativeAgent(["file"]),
      responses: iterativeAgent(["pay"], { model: "responses" }),
      ollama: iterativeAgent([], { model: "ollama" }),
      small: iterativeAgent([], { model: "small" }),
      helper: iterativeAgent([], { prompt: "Help." }),
      second: iterativeAgent([], { prompt: "Help." }),
      boss: { execution_pattern: "hierarchical", prompt: "Lead.", workers: ["helper"] },
      panel: { execution_pattern: "consensus", voters: ["helper", "second"] },
      editor: { execution_pattern: "reflect-and-revise", generator: "helper", critic: "second" },
      stock: iterativeAgent([], { graph: "stock.ts" }),
      mapped: iterativeAgent([], { graph: "mapped.ts" }),
    },
  },
  files: {
    "stock.ts": `import { createAgent } from "langchain";
      export default ({ model }) => createAgent({ model });`,
    "mapped.ts": `import { createAgent, HumanMessage } from "langchain";
      export const toInput = (input, { attachments }) => ({ messages: [new HumanMessage({ content: [...attachments] })] });
      export default ({ model }) => createAgent({ model });`,
  },
  env: ({ TOOL_URL }) => ({
    EVENTS_URL: `${TOOL_URL}/events`,
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_BSP_SCHEDULE_DELAY: "20",
    LOG_LEVEL: "debug",
    MAX_BODY_BYTES: "6000000",
  }),
});

const [png, pdf] = [samplePng(), samplePdf()];
const both = [attached(png, "screen.png"), attached(pdf, "invoice.pdf")];
const BOTH_URLS = [dataUrlOf(png), dataUrlOf(pdf)];

const urlsIn = ({ body }: ModelRequest) => JSON.stringify(body).match(/data:[\w/]+;base64,[^"]+/g) ?? [];
const lastUrls = () => urlsIn(service.model.requests.at(-1) as ModelRequest);
const acceptedOf = async (run: Body) => (await service.api.read(run, "/events")).items[0].data;
const isStored = async (id: string) =>
  (await service.database.query("select 1 from synedrix.attachments where id = $1", [id])).length > 0;

async function restart(env = {}) {
  await service.api.stop();
  service.api = await service.start(env);
}

async function fork(original: Body, fields: object = {}, state?: object) {
  const { items } = await service.api.read(original, "/checkpoints");
  const from = { invocation_id: original.invocation_id, checkpoint_id: items.at(-2).checkpoint_id, state };
  return (await service.api.invoke({ from, ...fields })).body;
}

test.skipIf(!canDump).each([
  {
    agent_id: "agent",
    partsOf: (image: string, file: string) => [
      { type: "image_url", image_url: { url: image } },
      { type: "file", file: { filename: "invoice.pdf", file_data: file } },
    ],
  },
  {
    agent_id: "responses",
    partsOf: (image: string, file: string) => [
      { type: "input_image", image_url: image, detail: "auto" },
      { type: "input_file", filename: "invoice.pdf", file_data: file },
    ],
  },
])("$agent_id: an image and a PDF reach the model, survive a pause, are stored once and are erased", async (given) => {
  const { agent_id, partsOf } = given;
  const [image, file, thread_id] = [samplePng(), samplePdf(), randomUUID()];
  const attachments = [attached(image, "screen.png"), attached(file, "invoice.pdf")];
  service.model.script(callsInTurn([["pay"]]));
  const { body: paused } = await service.api.invoke({ agent_id, active_tool_set: ["pay"], thread_id, attachments });
  const { lines } = service.api;
  await restart();
  expect((await service.api.decide(paused.approvals[0])).body.status).toBe("succeeded");
  service.model.script(() => "ok");
  expect((await service.api.invoke({ agent_id, thread_id })).body.status).toBe("succeeded");
  expect((await fork(paused, { agent_id })).status).toBe("succeeded");
  expect(service.model.requests.map(({ messages }) => messages[1]?.content?.slice(1))).toEqual(
    Array(4).fill(partsOf(dataUrlOf(image), dataUrlOf(file))),
  );

  const [call] = (await service.api.read(paused, "/model-calls")).items;
  const [, recorded] = (await service.api.read(paused, `/model-calls/${call.id}`)).messages[1].content;
  expect(recorded).toMatchObject({ type: "attachment", name: "screen.png", sha256: hash("sha256", image) });
  const client = new Client({ url: service.api.url });
  expect((await client.getAttachment(paused.invocation_id, recorded.id)).data).toBe(image.toString("base64"));

  const marks = [image.subarray(-32).toString(), file.subarray(10, 42).toString()];
  const copiesIn = (text: string) =>
    [...marks, ...attachments.map(({ data }) => data.slice(-60))].map((mark) => text.split(mark).length - 1);
  expect(copiesIn(await readableDump(service.database.url))).toEqual([1, 1, 0, 0]);
  await collector.waitFor((span) => JSON.stringify(span).includes(recorded.id));
  await service.tools.waitFor(({ raw }) => raw.includes(paused.approvals[0].approval_id));
  const lists = await Promise.all(["invocations", "approvals"].map((list) => service.api.get(`/v1/${list}`)));
  const shown = [collector.spans, lines, service.api.lines, service.tools.requests.map(({ raw }) => raw), lists];
  expect(copiesIn(JSON.stringify([shown, await service.api.read(paused, "/events")]))).toEqual([0, 0, 0, 0]);

  expect((await service.api.send("DELETE", `/v1/threads/${thread_id}`)).body.erased).toBe(3);
  const dump = await readableDump(service.database.url);
  expect([...copiesIn(dump), dump.includes(recorded.sha256)]).toEqual([0, 0, 0, 0, false]);
  expect((await service.api.read(paused, `/attachments/${recorded.id}`)).code).toBe("erased");
});

test.each([
  ["boss", "hierarchical", 3],
  ["panel", "consensus", 2],
  ["editor", "reflect-and-revise", 2],
  ["stock", "iterative", 1],
  ["mapped", "iterative", 1],
])("every model call of %s gets them", async (agent_id, execution_pattern, calls) => {
  service.model.script(({ system, turn }) =>
    system === "Lead." && turn === 0
      ? { calls: [{ name: "delegate_to_helper", arguments: { task: "Look." } }] }
      : '{"vote":"yes","approved":true}',
  );
  const { body } = await service.api.invoke({ agent_id, execution_pattern, attachments: both });
  expect(body).toMatchObject({ status: "succeeded", warnings: [] });
  expect(service.model.requests.map(urlsIn)).toEqual(Array(calls).fill(BOTH_URLS));
});

test("they taint the run and make it format 2, and an empty list does neither", async () => {
  service.model.script(callsInTurn([["send"]]));
  const outcomeOf = async (attachments: object[]) => {
    const { body } = await service.api.invoke({ active_tool_set: ["send"], attachments });
    const sql = "select guard is not null as format_2 from synedrix.runs where invocation_id = $1";
    return [body.status, hasPostgres ? (await service.database.query(sql, [body.invocation_id]))[0]?.format_2 : null];
  };
  expect(await outcomeOf(both)).toEqual(["awaiting_approval", hasPostgres || null]);
  expect(await outcomeOf([])).toEqual(["succeeded", hasPostgres ? false : null]);
});

test("a rule can read their descriptions, and finds none on a run without any", async () => {
  service.model.script(callsInTurn([["file"]]));
  const actionsWith = async (attachments: object[]) =>
    (await service.api.invoke({ agent_id: "filer", active_tool_set: ["file"], attachments })).body.actions;
  expect([await actionsWith(both), await actionsWith([])]).toMatchObject([
    [{ status: "rejected" }],
    [{ status: "succeeded" }],
  ]);
});

test("base64 as people send it is one request, and other bytes are another", async () => {
  const [{ data }, invocation_id] = [attached(png), randomUUID()];
  const forms = [data, dataUrlOf(png), `${data.replace(/.{64}/g, "$&\r\n")}\n`, png.toString("base64url")];
  for (const form of forms) {
    const attachments = JSON.stringify({ media_type: " Image/PNG; x=y", data: form, name: "" });
    expect((await service.api.invoke({ invocation_id, attachments })).body.status).toBe("succeeded");
  }
  expect(service.model.requests.map(urlsIn)).toEqual([[dataUrlOf(png)]]);
  const other = await service.api.invoke({ invocation_id, attachments: [attached(samplePng())] });
  expect(other.body.code).toBe("invocation_conflict");
});

test.each([
  [{ data: pdf.toString("base64") }, "attachments[0].data: holds application/pdf, but media_type says image/png"],
  [{ data: btoa("<svg onload=alert(1)>") }, "bytes of no known type"],
  [{ data: png.subarray(0, 9).toString("base64") }, "bytes of no known type"],
  [{ data: "what? no!" }, "is not base64"],
  [{ data: "filesystem-v2" }, "getBinaryDataBuffer"],
  [{ data: "https://example.invalid/a.png" }, "fetches nothing"],
  [{ data: undefined }, "attachments[0].data"],
  [{ media_type: "text/csv" }, "must be image/png"],
  [{ filename: "a.png" }, "filename"],
])("%j is a 400", async (change, cause) => {
  const reply = await service.api.invoke({ attachments: [{ ...attached(png), ...change }] });
  expect(reply).toMatchObject({ status: 400, body: { detail: expect.stringContaining(cause) } });
});

test("MAX_BODY_BYTES lets in a larger file, and has a bound of its own", async () => {
  const large = samplePng(4_000_000);
  await service.api.invoke({ attachments: [attached(large)] });
  expect(lastUrls()[0] === dataUrlOf(large)).toBe(true);
  const reply = await service.api.invoke({ attachments: [attached(large), attached(large)] });
  expect(reply).toMatchObject({ status: 413, body: { detail: expect.stringContaining("over 6000000 bytes") } });
  await expect(service.start({ MAX_BODY_BYTES: "33554433" })).rejects.toThrow("MAX_BODY_BYTES");
  expect((await service.api.invoke({ attachments: Array(21).fill(attached(png)) })).status).toBe(400);
});

test("a name is masked, and a PDF is sent under a name that ends in .pdf", async () => {
  const { body } = await service.api.invoke({ attachments: [attached(pdf, "123456789"), attached(pdf)] });
  expect((await acceptedOf(body)).attachments).toMatchObject([{ name: "[redacted]" }, { bytes: pdf.length }]);
  const parts: Body = service.model.requests[0]?.messages[1]?.content?.slice(1);
  expect(parts.map(({ file }: Body) => file.filename)).toEqual(["[redacted].pdf", "attachment.pdf"]);
});

test("the context window counts a PDF by its pages, and an image not by its length", async () => {
  const failureOf = async (file: Buffer) =>
    (await service.api.invoke({ agent_id: "small", attachments: [attached(file)] })).body.failure?.code;
  const files = [samplePng(500_000), samplePdf(3), samplePdf(3, true), samplePdf(4), samplePdf(4, true)];
  const expected = [undefined, undefined, undefined, "context_overflow", "context_overflow"];
  expect(await Promise.all(files.map(failureOf))).toEqual(expected);
});

test("a server that takes no PDF fails that turn with a hint, and not the thread's next", async () => {
  const turn = { agent_id: "ollama", thread_id: randomUUID() };
  const { body: refused } = await service.api.invoke({ ...turn, attachments: [attached(pdf)] });
  expect(refused.failure.message).toContain("take images and PDFs");
  const { body: next } = await service.api.invoke(turn);
  expect(next).toMatchObject({ status: "succeeded", warnings: [expect.stringContaining("attachments")] });
});

test("a run cannot send or show an attachment that it does not hold", async () => {
  const [info] = (await acceptedOf((await service.api.invoke({ attachments: both })).body)).attachments;
  const { body: other } = await service.api.invoke();
  expect((await service.api.read(other, `/attachments/${info.id}`)).code).toBe("not_found");
  const messages = [{ role: "user", content: [{ type: "attachment", ...info }] }];
  expect((await fork(other, {}, { messages })).failure.message).toContain("does not hold");
  expect(service.model.requests).toHaveLength(2);
});

test("A2A takes file parts, and MCP the field", async () => {
  const parts = both.map(({ data, media_type, name }) => ({ raw: data, mediaType: media_type, filename: name }));
  const message = { messageId: "1", role: "ROLE_USER", parts: [{ data: invocation() }, ...parts] };
  const call = { name: "agent", arguments: invocation({ attachments: both }) };
  for (const [path, method, params] of [
    ["/a2a", "SendMessage", { message }],
    ["/mcp", "tools/call", call],
  ] as const) {
    const response = await fetch(service.api.url + path, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
        "a2a-version": "1.0",
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    });
    expect(await response.text()).toContain('"warnings":[]');
  }
  expect(service.model.requests.map(urlsIn)).toEqual([BOTH_URLS, BOTH_URLS]);
});

test("the commands invoke, approvals show, replay and test take them", { timeout: 200_000 }, async () => {
  const run = (...words: string[]) =>
    command(words, { cwd: service.folder, env: { ...service.env, SYNEDRIX_URL: service.api.url } });
  writeFileSync(join(service.folder, "screen.png"), png);
  writeFileSync(join(service.folder, "invoice"), pdf);
  service.model.script(callsInTurn([["send"]]));
  const files = ["--attach", "screen.png", "--attach", "invoice"];
  const { json } = await run("invoke", "agent", "Look.", "--tools", "send", "--json", ...files);
  expect(lastUrls()).toEqual(BOTH_URLS);
  const shown = await run("approvals", "show", json.approvals[0].approval_id);
  expect(shown.out).toContain(`[attachment: "screen.png", image/png, ${png.length} bytes]`);
  expect((await run("invoke", "agent", "Look.", "--attach", "stock.ts")).err).toContain(
    "stock.ts: is of no known type",
  );

  await service.api.decide(json.approvals[0]);
  expect((await run("replay", json.invocation_id, "--json")).json.runs).toMatchObject([{ verdict: "same" }]);

  const base = { agent_id: "agent", input: "Go.", active_tool_set: ["send"], expect: { status: "awaiting_approval" } };
  const model_replies = { agent: [{ sees: "screen.png", calls: [{ tool: "send" }] }] };
  const cases = ["../screen.png", "gone.png"].map((name) => ({ ...base, name, attachments: [name], model_replies }));
  service.writeFile("cases/files.test.yaml", JSON.stringify({ cases }));
  expect((await run("test", "--json")).json.cases).toMatchObject([
    { passed: true },
    { faults: [{ message: expect.stringContaining("attachments[0]") }] },
  ]);
});

describe.skipIf(!hasPostgres)("in the database", () => {
  test("retention takes an attachment with the last run that holds it", async () => {
    const database = await openWith({ databaseUrl: service.database.url });
    onTestFinished(() => database.close());
    const store = createStore(database, createCodec([]), { withJobs: false });
    const { body: original } = await service.api.invoke({ attachments: both });
    const [{ id }] = (await acceptedOf(original)).attachments;
    const copy = await fork(original);
    await eraseEndedBefore(store, new Date(copy.ended_at));
    expect((await service.api.read(original)).erased_at).not.toBeNull();
    const last = await fork(copy, {}, { messages: [{ role: "user", content: "Again." }] });
    expect([last.status, lastUrls()]).toEqual(["succeeded", BOTH_URLS]);
    await eraseEndedBefore(store, new Date(Date.now() + 1000));
    expect(await isStored(id)).toBe(false);
  });

  test("a fork still gives an earlier turn's attachment once retention has taken the thread", async () => {
    const database = await openWith({ databaseUrl: service.database.url });
    onTestFinished(() => database.close());
    const store = createStore(database, createCodec([]), { withJobs: false });
    const thread_id = randomUUID();
    const { body: first } = await service.api.invoke({ thread_id, attachments: [both[0]] });
    const { body: second } = await service.api.invoke({ thread_id, attachments: [both[1]] });
    const held = (await Promise.all([first, second].map(acceptedOf))).flatMap(({ attachments }) => attachments);
    const files = [png, pdf].map((file, index) => ({ ...held[index], data: file.toString("base64") }));

    const listedWeightOf = async ({ invocation_id }: Body) => {
      const sql = "select listed_weight from synedrix.runs where invocation_id = $1";
      return (await service.database.query(sql, [invocation_id]))[0].listed_weight;
    };

    // The second round forks the fork, and erases the first.
    let original = second;
    for (let round = 0; round < 2; round++) {
      const copy = await fork(original, {}, { messages: [{ role: "user", content: "Again." }] });
      expect(lastUrls()).toEqual(BOTH_URLS);
      // Lists read the copied descriptions, so they count towards the bound of a page.
      expect(await listedWeightOf(copy)).toBeGreaterThan(await listedWeightOf(second));
      await eraseEndedBefore(store, new Date(copy.ended_at));
      expect((await service.api.read(original)).erased_at).not.toBeNull();
      expect(await Promise.all(held.map(({ id }) => service.api.read(copy, `/attachments/${id}`)))).toEqual(files);
      original = copy;
    }
  });

  test.skipIf(!canDump)("they are encrypted, and resealed under a new key", async () => {
    const [old, next] = ["old", "new"].map((id) => ({ id, key: Buffer.alloc(32, id) }));
    const setting = (one: typeof old) => ({ ENCRYPTION_KEYS: `${one?.id}:${one?.key.toString("base64")}` });
    await restart(setting(old));
    service.model.script(callsInTurn([["pay"]]));
    const image = samplePng();
    const attachments = [attached(image, "private-name")];
    const { body } = await service.api.invoke({ active_tool_set: ["pay"], attachments });
    expect(await readableDump(service.database.url)).not.toMatch(new RegExp(`${image.subarray(-32)}|private-name`));
    const database = await openWith({ databaseUrl: service.database.url });
    onTestFinished(() => database.close());
    await resealAll(database, createCodec([next, old].flatMap((key) => key ?? [])));
    await restart(setting(next));
    expect((await service.api.read(body)).status).toBe("awaiting_approval");
    expect((await service.api.decide(body.approvals[0])).body.status).toBe("succeeded");
    expect(lastUrls()).toEqual([dataUrlOf(image)]);
  });
});

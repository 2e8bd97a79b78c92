import { randomUUID } from "node:crypto";
import { ListTasksRequest, SendMessageRequest, StreamResponse, Task, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import { expect, test } from "vitest";
import { invocation } from "../support/api.ts";
import { bearer, GATED_AGENT, holdModel, KEYS } from "../support/callers.ts";
import { callsInTurn, deploy, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";

type Wire = ReturnType<typeof JSON.parse>;

const service = shareDeployment(GATED_AGENT);
const CARD = "/.well-known/agent-card.json";
const approve = (approval: { approval_id: string }) => service.api.withKey(KEYS.approver).decide(approval);
const envelopeOf = (task: Wire) => task.artifacts[0].parts[0].data;
const idOf = ({ invocation_id }: { invocation_id: string }) => ({ id: invocation_id, tenant: "", metadata: undefined });

function messageOf(data: unknown, more: object = {}) {
  return { message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data }], ...more } };
}

/** The official client, found through the card. Tasks are given back in their wire form. */
async function connect(key = KEYS.invoker, url = service.api.url) {
  const fetchImpl: typeof fetch = (input, init) =>
    fetch(input, { ...init, headers: { ...Object.fromEntries(new Headers(init?.headers)), ...bearer(key) } });
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  });
  const client = await factory.createFromUrl(url);
  const wire = async (task: Promise<unknown>): Promise<Wire> => Task.toJSON((await task) as Task);
  return {
    client,
    send: (params: object) => wire(client.sendMessage(SendMessageRequest.fromJSON(params))),
    get: (run: { invocation_id: string }) => wire(client.getTask(idOf(run))),
    cancel: (run: { invocation_id: string }) => wire(client.cancelTask(idOf(run))),
    list: (params: object) => client.listTasks(ListTasksRequest.fromJSON(params)),
  };
}

async function post(body: unknown, headers: Record<string, string> = { "a2a-version": "1.0" }, key = KEYS.invoker) {
  const response = await fetch(`${service.api.url}/a2a`, {
    method: "POST",
    headers: { "content-type": "application/json", ...bearer(key), ...headers },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  return { status: response.status, headers: response.headers, body: (await response.json()) as Wire };
}

const rpc = (method: string, params?: unknown) => ({ jsonrpc: "2.0", id: 7, method, params });

/** Reads a stream to its end, approving the first approval of each pause that it tells of. */
async function readApproving(stream: AsyncIterable<StreamResponse>): Promise<Wire[]> {
  const events: Wire[] = [];
  for await (const response of stream) {
    const event: Wire = StreamResponse.toJSON(response);
    events.push(event);
    const { status } = event.task ?? event.statusUpdate ?? {};
    if (status?.state === "TASK_STATE_AUTH_REQUIRED") await approve(status.message.parts[1].data.approvals[0]);
  }
  return events;
}

test("the card needs a key, and has each agent as a skill whose example runs", async () => {
  expect((await fetch(service.api.url + CARD)).status).toBe(401);
  const card: Wire = await (await fetch(service.api.url + CARD, { headers: bearer(KEYS.invoker) })).json();
  expect(card).toMatchObject({
    supportedInterfaces: [{ url: `${service.api.url}/a2a`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming: true, pushNotifications: false },
    securitySchemes: { key: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
    skills: [{ id: "agent", description: "Pays bills." }],
  });
  const task = await (await connect()).send(messageOf(JSON.parse(card.skills[0].examples[0])));
  expect(task.status.state).toBe("TASK_STATE_COMPLETED");
});

test("the examples run one after another, and a skill says what input its agent takes", async () => {
  const input_schema = { type: "object", required: ["city"], examples: [{ city: "Oslo" }] };
  const agents = { plain: iterativeAgent(), typed: iterativeAgent([], { input_schema }) };
  const { url } = await (await deploy({ registry: { agents } })).start();
  const { skills }: Wire = await (await fetch(url + CARD)).json();
  const { send } = await connect(KEYS.invoker, url);
  for (const { examples } of skills) {
    expect((await send(messageOf(JSON.parse(examples[0])))).status.state).toBe("TASK_STATE_COMPLETED");
  }
  expect(skills[1].description).toContain('"required":["city"]');
});

test("the official client completes a run that pauses for approval, which no message decides", async () => {
  service.model.script(callsInTurn([["pay", { amount: 5 }]]));
  const { send, get } = await connect();
  const fields = invocation({ active_tool_set: ["pay"] });
  const paused = await send(messageOf(fields));
  expect(paused).toMatchObject({
    id: fields.invocation_id,
    contextId: "corr-1",
    status: { state: "TASK_STATE_AUTH_REQUIRED" },
  });
  const { approvals } = paused.status.message.parts[1].data;
  expect(approvals).toMatchObject([{ tool: "pay", arguments: { amount: 5 } }]);

  const decision = messageOf({ decision: "approve", approval_id: approvals[0].approval_id }, { taskId: paused.id });
  expect(await send(decision)).toEqual(paused);
  expect(await send(messageOf(fields))).toEqual(paused);
  expect(service.tools.requests).toEqual([]);

  const { body: envelope } = await approve(approvals[0]);
  const ended = await get(fields);
  expect(ended.status).toEqual({ state: "TASK_STATE_COMPLETED", timestamp: envelope.ended_at });
  expect(envelopeOf(ended)).toEqual(envelope);
  expect(service.tools.requests).toMatchObject([{ body: { amount: 5 } }]);
  await expect(send(decision)).rejects.toThrow(UnsupportedOperationError);
});

test("a stream stays open through each pause, and ends with the envelope and the final state", async () => {
  service.model.script(
    callsInTurn(
      [
        ["pay", { n: 1 }],
        ["pay", { n: 2 }],
      ],
      [["pay", { n: 3 }]],
    ),
  );
  const { client } = await connect();
  const request = SendMessageRequest.fromJSON(messageOf(invocation({ active_tool_set: ["pay"] })));
  const events = await readApproving(client.sendMessageStream(request));
  expect(events[0].task.status.state).toBe("TASK_STATE_WORKING");
  expect(events.slice(-2)).toMatchObject([
    { artifactUpdate: { lastChunk: true, artifact: { parts: [{ data: { status: "succeeded" } }] } } },
    { statusUpdate: { status: { state: "TASK_STATE_COMPLETED" } } },
  ]);
  expect(service.tools.requests).toHaveLength(3);
  expect(await readApproving(client.sendMessageStream(request))).toMatchObject([
    { task: { status: { state: "TASK_STATE_COMPLETED" } } },
  ]);
});

test("a run that HTTP started can be joined and subscribed to, until it has ended", async () => {
  service.model.script(callsInTurn([["pay"]]));
  const fields = invocation({ active_tool_set: ["pay"] });
  const { body } = await service.api.withKey(KEYS.invoker).invoke(fields);
  const { client, send } = await connect();
  expect(envelopeOf(await send(messageOf({ ...fields, active_tool_set: "pay", deployment_mode: 1 })))).toEqual(body);
  expect((await post(rpc("SendMessage", messageOf({ ...fields, input: "Another." })))).body.error).toMatchObject({
    code: -32000,
    data: [{ reason: "INVOCATION_CONFLICT", metadata: { code: "invocation_conflict" } }],
  });

  const events = await readApproving(client.resubscribeTask(idOf(fields)));
  expect(events.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
  await expect(client.resubscribeTask(idOf(fields)).next()).rejects.toThrow(UnsupportedOperationError);
});

test.skipIf(!hasPostgres)("another replica follows the run, and closes its streams when it stops", async () => {
  service.model.script(callsInTurn([["pay"]]));
  const other = await service.start();
  const [first, second] = [1, 2].map(() => invocation({ active_tool_set: ["pay"] }));
  const { send } = await connect();
  await Promise.all([first, second].map((fields) => send(messageOf(fields))));
  const { client } = await connect(KEYS.invoker, other.url);
  const events = await readApproving(client.resubscribeTask(idOf(first)));
  expect(events.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");

  const stream = client.resubscribeTask(idOf(second));
  await stream.next();
  await other.stop();
  expect((await stream.next()).done).toBe(true);
});

test.skipIf(!hasPostgres)(
  "the card gives PUBLIC_URL where that is set, and asks for no key where there are none",
  async () => {
    const other = await service.start({ PUBLIC_URL: "https://agents.example/runtime/", API_KEYS: "" });
    const card: Wire = await (await fetch(other.url + CARD)).json();
    await other.stop();
    expect(card.supportedInterfaces[0].url).toBe("https://agents.example/runtime/a2a");
    expect(card).not.toHaveProperty("securityRequirements");
  },
);

test("a task that was not waited for can be cancelled, and one that has ended cannot", async () => {
  const { send, cancel } = await connect();
  const [ended, live] = [invocation(), invocation()];
  await send(messageOf(ended));
  await expect(cancel(ended)).rejects.toThrow(TaskNotCancelableError);

  const held = holdModel(service);
  const task = await send({ ...messageOf(live), configuration: { returnImmediately: true } });
  expect(task.status.state).toBe("TASK_STATE_WORKING");
  await held.asked;
  const cancelled = await cancel(live);
  held.release();
  expect(cancelled.status.state).toBe("TASK_STATE_CANCELED");
  expect(await cancel(live)).toEqual(cancelled);
});

test("leaving a stream does not stop the run", async () => {
  const held = holdModel(service);
  const { client } = await connect();
  const fields = invocation();
  const hangUp = new AbortController();
  await client.sendMessageStream(SendMessageRequest.fromJSON(messageOf(fields)), { signal: hangUp.signal }).next();
  await held.asked;
  hangUp.abort();
  const api = service.api.withKey(KEYS.invoker);
  expect((await api.read(fields)).status).toBe("running");
  held.release();
  expect(await api.rested(fields)).toMatchObject({ status: "succeeded", output: "late" });
});

test("a failed run is a failed task that names the cause, on the caller's trace", async () => {
  const traceId = "c".repeat(32);
  const parts = [{ text: "Please." }, { data: invocation({ limits: { max_steps: 0 } }) }];
  const headers = { "a2a-version": "1.0", traceparent: `00-${traceId}-00f067aa0ba902b7-01` };
  const { task } = (await post(rpc("SendMessage", messageOf(null, { parts })), headers)).body.result;
  expect(task.status.state).toBe("TASK_STATE_FAILED");
  expect(task.status.message.parts[0].text).toMatch(/^limit_exceeded: /);
  expect(envelopeOf(task)).toMatchObject({ trace_id: traceId, warnings: [expect.stringContaining("data part")] });
});

test("tasks are listed by page, context and state, within the tenant", async () => {
  const { client, send, list } = await connect(KEYS.lister);
  await send(messageOf(invocation({ invocation_id: "a", correlation_id: "x" })));
  await send(messageOf(invocation({ invocation_id: "b", correlation_id: "y" })));
  await send(messageOf(invocation({ invocation_id: "c", correlation_id: "x", limits: { max_steps: 0 } })));
  const idsIn = async (params: object) => (await list(params)).tasks.map(({ id }) => id);

  const first = await list({ pageSize: 2 });
  expect(first).toMatchObject({ tasks: [{ id: "c", artifacts: [] }, { id: "b" }], pageSize: 2, totalSize: 3 });
  expect(await list({ pageSize: 2, pageToken: first.nextPageToken, includeArtifacts: true })).toMatchObject({
    tasks: [{ id: "a", artifacts: [{ artifactId: "envelope" }] }],
    nextPageToken: "",
  });
  expect(await list({ contextId: "x" })).toMatchObject({ tasks: [{ id: "c" }, { id: "a" }], totalSize: 2 });
  expect(await idsIn({ contextId: "x", status: TaskState.TASK_STATE_COMPLETED })).toEqual(["a"]);
  expect(await idsIn({ status: TaskState.TASK_STATE_INPUT_REQUIRED })).toEqual([]);
  await expect(client.listTasks({} as ListTasksRequest)).rejects.toThrow("TASK_STATE_UNSPECIFIED (0) for all");
});

test("keys, roles, tenants and the rate limit are those of HTTP", async () => {
  const fields = invocation();
  const send = rpc("SendMessage", messageOf(fields));
  expect((await post(send, undefined, "wrong")).status).toBe(401);
  expect(await post(send, undefined, KEYS.approver)).toMatchObject({
    status: 403,
    body: { id: 7, error: { code: -32000 } },
  });

  const { body } = await post(send, undefined, KEYS.limited);
  expect(body.result.task.id).toBe(fields.invocation_id);
  expect((await post(send, undefined, KEYS.limited)).body).toEqual(body);
  for (const method of ["GetTask", "ListTasks", "SubscribeToTask"]) {
    const limited = await post(rpc(method, idOf(fields)), undefined, KEYS.limited);
    expect([limited.status, limited.headers.has("retry-after")]).toEqual([429, true]);
  }

  const stranger = await connect(KEYS.stranger);
  await expect(stranger.get(fields)).rejects.toThrow(TaskNotFoundError);
  await expect(stranger.cancel(fields)).rejects.toThrow(TaskNotFoundError);
  const posing = await post(rpc("GetTask", { ...idOf(fields), tenant: "default" }), undefined, KEYS.stranger);
  expect(posing.body.error).toMatchObject({ code: -32001, data: [{ reason: "TASK_NOT_FOUND" }] });
});

test.each<Record<string, string>>([{}, { "a2a-version": "0.3" }, { "a2a-version": "1.1" }])(
  "the version in %o is refused",
  async (headers) => {
    const { body } = await post(rpc("ListTasks", {}), headers);
    expect(body).toMatchObject({
      id: 7,
      error: { code: -32009, message: expect.stringContaining("A2A-Version: 1.0") },
    });
  },
);

const sending = (more: object, data: unknown = invocation()) => rpc("SendMessage", messageOf(data, more));
const push = { taskPushNotificationConfig: { url: "http://127.0.0.1/" } };

test.each([
  ["broken JSON", '{"jsonrpc":', -32700, /not valid JSON/],
  ["no body", "", -32600, /one JSON-RPC request/],
  ["a batch", [rpc("ListTasks", {})], -32600, /one JSON-RPC request/],
  ["a method of 0.3", rpc("message/send"), -32601, /method/],
  ["parameters in a list", rpc("GetTask", ["a"]), -32602, /parameters/],
  ["no message", rpc("SendMessage", {}), -32602, /^message: /],
  ["no messageId", sending({ messageId: "" }), -32602, /^message.messageId: /],
  ["the agent's role", sending({ role: "ROLE_AGENT" }), -32602, /^message.role: /],
  ["no parts", sending({ parts: [] }), -32602, /^message.parts: /],
  ["a part that is null", sending({ parts: [null] }), -32602, /^params: /],
  ["two invocations", sending({ parts: [{ data: {} }, { data: {} }] }), -32602, /only one/],
  ["text alone", sending({ parts: [{ text: "Hello" }] }), -32005, /`data` part/],
  ["another context", sending({ contextId: "other" }), -32602, /correlation_id/],
  ["a task that does not exist", sending({ taskId: "none" }), -32001, /none/],
  ["an unknown agent", sending({}, invocation({ agent_id: "nobody" })), -32602, /nobody/],
  ["a bad invocation to stream", rpc("SendStreamingMessage", messageOf({})), -32602, /invocation_id/],
  ["a send with push", rpc("SendMessage", { ...messageOf(invocation()), configuration: push }), -32003, /callback_url/],
  ["push configuration", rpc("ListTaskPushNotificationConfigs", { taskId: "a" }), -32003, /callback_url/],
  ["the extended card", rpc("GetExtendedAgentCard"), -32004, /extended card/],
  ["no task id", rpc("CancelTask", {}), -32602, /^id: /],
  ["a NUL in a task id", rpc("GetTask", { id: "a\u0000" }), -32001, /no invocation/],
  ["too large a page", rpc("ListTasks", { pageSize: 101 }), -32602, /^pageSize: /],
  ["a made-up page token", rpc("ListTasks", { pageToken: "x" }), -32602, /cursor/],
  ["a made-up state", rpc("ListTasks", { status: "working" }), -32602, /^status: /],
  ["a filter by time", rpc("ListTasks", { statusTimestampAfter: "2026-01-01T00:00:00Z" }), -32004, /contextId/],
])("%s gets a JSON-RPC error, and starts nothing", async (_, request, code, message) => {
  expect(await post(request)).toMatchObject({
    status: 200,
    body: { error: { code, message: expect.stringMatching(message) } },
  });
  expect(service.model.requests).toEqual([]);
});

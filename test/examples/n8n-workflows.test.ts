import { createHmac } from "node:crypto";
import { runInNewContext } from "node:vm";
import { Webhook } from "standardwebhooks";
import { describe, expect, test } from "vitest";
import { readDecision } from "../../src/contract/read-decision.ts";
import { readInvocation } from "../../src/contract/read-invocation.ts";
import { invocation } from "../support/api.ts";
import { MARKUP, nodeOf, SIGNING_KEY, shippedWorkflows, WEBHOOK_SECRET } from "../support/n8n-workflows.ts";

// These run the workflows' own code outside n8n. test/real/n8n.test.ts runs the workflows in it.
const workflows = shippedWorkflows();
const gateway = workflows["hitl-gateway"];

interface Surroundings {
  earlier?: Record<string, object>;
  memory?: object;
  rawBody?: string;
  executionId?: string;
}

/** The first item that a Code node gives. As in a stock n8n, there is no `require`. */
async function runCode(
  name: string,
  json: object,
  { earlier = {}, memory = {}, rawBody, executionId = "7" }: Surroundings = {},
  workflow = gateway,
) {
  const item = { json, binary: rawBody === undefined ? undefined : { data: {} } };
  const code = runInNewContext(`(async function () {${nodeOf(workflow, name).parameters.jsCode}})`, {
    $input: { first: () => item, all: () => [item] },
    $: (node: string) => ({ first: () => ({ json: earlier[node] }) }),
    $execution: { id: executionId, resumeFormUrl: "https://n8n.example/base/form-waiting/7?signature=secret" },
    $getWorkflowStaticData: () => memory,
  });
  const items = await code.call({ helpers: { getBinaryDataBuffer: async () => Buffer.from(rawBody ?? "") } });
  return JSON.parse(JSON.stringify(items))[0]?.json;
}

describe.each(Object.entries(workflows))("%s", (_, workflow) => {
  test("its connections and expressions name its own nodes, and no node is left out", () => {
    const names = workflow.nodes.map(({ name }) => name);
    const linked = Object.entries(workflow.connections).flatMap(([from, { main }]) => [
      from,
      ...main.flat().map(({ node }) => node),
    ]);
    const mentioned = [...JSON.stringify(workflow).matchAll(/\$\(\\?["'](.+?)\\?["']\)/g)].map(([, name]) => name);
    expect([...new Set([...linked, ...mentioned])].sort()).toEqual(names.sort());
  });

  test("it calls the runtime with a credential", () => {
    const calls = workflow.nodes.filter(({ parameters }) => JSON.stringify(parameters).includes(":8765"));
    // A callback's address is its credential.
    expect(calls.length === 0).toBe(workflow === workflows.tool);
    for (const { credentials } of calls) expect(credentials).toHaveProperty("httpBearerAuth");
  });
});

test("call-with-files sends each of an item's files, and refuses one that is no image or PDF", async () => {
  const make = (mimeType: string) => {
    const { jsCode } = nodeOf(workflows["call-with-files"], "Invocation").parameters;
    const item = { json: invocation(), binary: { scan: { mimeType, fileName: "scan", data: "filesystem-v2" } } };
    const code = runInNewContext(`(async function () {${jsCode}})`, { $input: { all: () => [item] } });
    return code.call({ helpers: { getBinaryDataBuffer: async () => Buffer.from("bytes") } });
  };
  const [{ json }] = JSON.parse(JSON.stringify(await make("image/png")));
  expect(readInvocation(json).invocation.attachments).toEqual([
    { media_type: "image/png", name: "scan", data: btoa("bytes") },
  ]);
  await expect(make("text/csv")).rejects.toThrow("scan is text/csv");
});

describe("the workflow that serves as a tool", () => {
  const callbackFor = (item: object) => runCode("Result", item, {}, workflows.tool);

  test.each([
    [{ statusCode: 200, body: { error: "none" } }, "succeeded", { error: "none" }],
    [{ statusCode: 200, data: "Done." }, "succeeded", "Done."],
    [{ pages: 12 }, "succeeded", { pages: 12 }],
    [{ statusCode: 422, body: "No." }, "failed", { status_code: 422, body: "No." }],
  ])("calls back with what %j shows", async (item, status, result) => {
    expect(await callbackFor(item)).toEqual({ status, result });
  });

  test.each([{ statusCode: 504 }, { statusCode: 408 }, { statusCode: 303 }, { error: { message: "timed out" } }])(
    "does not call back after %j, since the work may have been done",
    (item) => expect(callbackFor(item)).rejects.toThrow("outcome is unknown"),
  );
});

describe.each(["call", "call-and-wait", "call-over-mcp"])("the invocation that %s makes", (file) => {
  const make = (item: object, executionId?: string) => runCode("Invocation", item, { executionId }, workflows[file]);

  test("is the example for an empty item, and otherwise the caller's", async () => {
    expect(readInvocation(await make({})).invocation).toMatchObject({ agent_id: "calculator" });
    const mine = invocation();
    expect(await make(mine)).toEqual(mine);
  });

  test("is refused, and not the example, if the item is a Webhook node's with the invocation inside", async () => {
    const made = await make({ headers: {}, body: invocation() });
    expect(() => readInvocation(made)).toThrow("agent_id: is required");
  });

  test("is the same in another execution, given only the invocation_id", async () => {
    expect(await make({ invocation_id: "mine" }, "8")).toEqual(await make({ invocation_id: "mine" }, "9"));
  });

  test.each(["deployment_mode", "input", "agent_id"])("is refused if a real call has lost its %s", async (field) => {
    const made = await make(JSON.parse(JSON.stringify(invocation({ [field]: undefined }))));
    expect(() => readInvocation(made)).toThrow(`${field}: is required`);
  });
});

describe("the gateway's check", () => {
  const body = '{ "type": "approval.requested", "data": { "reason": "é" } }';
  const sign = (text: string, time: Date, secret = WEBHOOK_SECRET) => new Webhook(secret).sign("id-1", time, text);
  const OTHER_SECRET = `whsec_${btoa("x".repeat(32))}`;

  async function verdictOn({
    rawBody = body,
    ageMs = 0,
    memory = {},
    signature = (time: Date) => sign(rawBody, time),
  }) {
    const time = new Date(Date.now() - ageMs);
    const headers = {
      "webhook-id": "id-1",
      "webhook-timestamp": String(Math.floor(time.getTime() / 1000)),
      "webhook-signature": signature(time),
    };
    const text = await runCode("Signed text", { headers }, { rawBody });
    const expected = createHmac("sha256", SIGNING_KEY).update(text.signed).digest("base64");
    return (await runCode("Verify", { ...text, expected }, { memory })).verdict;
  }

  test.each<[string, string, Parameters<typeof verdictOn>[0]]>([
    ["a signed request", "ask", {}],
    [
      "one good signature of two",
      "ask",
      { signature: (time) => `${sign(body, time, OTHER_SECRET)} ${sign(body, time)}` },
    ],
    ["another key", "refuse", { signature: (time) => sign(body, time, OTHER_SECRET) }],
    ["no signature", "refuse", { signature: () => "" }],
    ["the start of a signature", "refuse", { signature: (time) => sign(body, time).slice(0, -2) }],
    ["a signature with more after it", "refuse", { signature: (time) => `${sign(body, time)}x` }],
    ["other bytes of the same JSON", "refuse", { rawBody: `${body} `, signature: (time) => sign(body, time) }],
    ["an old request", "refuse", { ageMs: 600_000 }],
    ["one from the future", "refuse", { ageMs: -600_000 }],
    ["an escalation", "ask", { rawBody: '{"type":"approval.escalated","data":{}}' }],
    ["a vote", "ignore", { rawBody: '{"type":"approval.voted","data":{}}' }],
    ["another event", "ignore", { rawBody: '{"type":"approval.closed"}' }],
  ])("%s: %s", async (_, verdict, delivery) => {
    expect(await verdictOn(delivery)).toBe(verdict);
  });

  test("an event that has been announced is ignored, and the memory of them is bounded", async () => {
    const memory = { announced: Array.from({ length: 1000 }, String) };
    await runCode("Remember", {}, { memory, earlier: { "Signed text": { id: "id-1" } } });
    expect([await verdictOn({ memory }), memory.announced.length]).toEqual(["ignore", 1000]);
  });
});

describe("what the gateway shows and sends", () => {
  const approval = { approval_id: "a1", agent_id: MARKUP, kind: "tool_call", tool: "pay", digest: "sha256:1" };

  test("Slack gets text that is escaped and fits its blocks, and one link", async () => {
    const long = { ...approval, reason: MARKUP, arguments: { note: "&".repeat(9000) } };
    const message = await runCode("Slack message", { approval: long });
    expect(JSON.stringify(message).match(/<[^>]*>?/g)).toEqual([
      "<https://n8n.example/base/form/synedrix-review?approval_id=a1|Review it>",
    ]);
    for (const { text } of message.blocks) expect(text.text.length).toBeLessThanOrEqual(3000);
  });

  test("the form gets every argument as text", async () => {
    const { html } = await runCode("Request as text", {
      ...approval,
      arguments: { note: MARKUP },
      fixed_arguments: { team: "red" },
    });
    expect(html.replace(/<\/?(h4|pre)>/g, "")).not.toMatch(/[<>{}$\u202e]/);
    expect(html.replace(/&#(\d+);/g, (_: string, code: string) => String.fromCharCode(Number(code)))).toMatch(
      /"note": "<!channel>.*\\u\{202e\}.*"team": "red"/s,
    );
  });

  test.each(["e0101", "3164", "2800", "85"])("the form spells out the invisible character %s", async (hex) => {
    const note = `a${String.fromCodePoint(Number.parseInt(hex, 16))}b`;
    const { html } = await runCode("Request as text", { ...approval, arguments: { note } });
    expect(html).toContain(`a\\u&#123;${hex}&#125;b`);
  });

  test.each([
    ["tool_call", { Decision: "approve", Replacement: "" }, { decision: "approve" }],
    ["tool_call", { Decision: "edit", Replacement: '{"a":1}' }, { decision: "edit", arguments: { a: 1 } }],
    ["possible_repeat", { Decision: "resolve", Replacement: "" }, { decision: "resolve" }],
    ["possible_repeat", { Decision: "resolve", Replacement: ' "12" ' }, { decision: "resolve", value: "12" }],
    ["input", { Decision: "resolve", Replacement: "Blue." }, { decision: "resolve", value: "Blue." }],
  ])("for a %s, %j is a decision with the digest and the reviewer", async (kind, form, expected) => {
    const earlier = { "Read the approval": { ...approval, kind }, Reviewer: { "Your name": "Reviewer 7" } };
    const decision = readDecision(await runCode("Decision", { ...form, Comment: "" }, { earlier }));
    expect(decision).toEqual({ ...expected, digest: "sha256:1", reviewer: "Reviewer 7" });
  });

  test("an escalation and a possible repeat say what they are", async () => {
    const earlier = [{ call_id: "call-1" }];
    const repeat = { ...approval, agent_id: "refunds", kind: "possible_repeat", reason: "Why.", earlier };
    const { text } = await runCode("Slack message", { approval: repeat, isEscalated: true });
    expect(text).toBe("Escalated: refunds may be repeating a call of pay");
    expect((await runCode("Request as text", repeat)).html).toMatch(/Earlier calls.*call-1.*resolve: it is the/s);
  });

  test("a vote that is not the last is not shown as the end of the matter", async () => {
    const needs = [{ approvers: "big", group: "finance", quorum: 2 }];
    const open = { ...approval, needs, votes: [{ person: "<form>", decision: "approve" }] };
    const receipt = (approvals: object[]) =>
      runCode("Receipt", { audit_head: "h", approvals }, { earlier: { "Read the approval": approval } });
    expect(await receipt([open])).toEqual({
      title: "Recorded, but not yet approved",
      message: expect.stringContaining("It needs 2 of finance. Votes so far: &#60;form&#62;."),
    });
    expect((await receipt([{ ...open, approval_id: "next" }])).title).toBe("Recorded");
    expect((await runCode("Request as text", open)).html).toMatch(/2 of finance.*&#60;form&#62;: approve/s);
  });

  test("a form that reaches its limit decides nothing", async () => {
    expect(await runCode("Decision", { html: "<pre></pre>" })).toBeUndefined();
  });
});

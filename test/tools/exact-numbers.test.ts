// Every check here reads the bytes on the wire, so that no parser of the test's own can hide a changed digit.
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseJson, stringifyJson } from "../../src/contract/json.ts";
import { Client, type Invocation } from "../../src/index.ts";
import { invocation } from "../support/api.ts";
import { command } from "../support/command.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { answerMcpText } from "../support/mcp-text.ts";

const RUNS = Number(process.env.EXACT_NUMBER_RUNS ?? 12);
const ID = "1873450921756430337";
const TOOLS = ["find", "echo", "pay"];

const payment = {
  type: "object",
  properties: { id: { type: "integer" }, amount: { type: "number", multipleOf: 0.01 } },
  required: ["id", "amount"],
};

const service = shareDeployment({
  env: ({ TOOL_URL }) => ({ HITL_GATEWAY_URL: `${TOOL_URL}/gateway`, CALLBACK_ALLOWED_ORIGINS: TOOL_URL }),
  registry: {
    tools: {
      find: httpTool("find/{id}", { method: "GET", effect: "read", fixed_args: { owner: "metadata.id" } }),
      echo: { kind: "mcp", url: "${TOOL_URL}/mcp", locality: "local" },
      pay: httpTool("pay", { parameters: payment, approval: { when: "args.amount != 0" } }),
      guarded: httpTool("guarded", { approval: { when: `args.id == ${ID}` } }),
    },
    agents: { agent: iterativeAgent([...TOOLS, "guarded"], { input_schema: payment, output_schema: payment }) },
  },
});

/** An integer of 1 to `most` digits, with every length as likely as any other. */
const integer = (most: number) =>
  fc
    .integer({ min: 1, max: most })
    .chain((length) => fc.noBias(fc.bigInt(10n ** BigInt(length - 1), 10n ** BigInt(length) - 1n)));
/** No amount ends in a zero, which a double would drop without becoming another number. */
const cents = fc.integer({ min: 1, max: 99 }).map((count) => String(count).padStart(2, "0").replace(/0$/, ""));
const payments = fc
  .tuple(fc.constantFrom("", "-"), integer(30), integer(28), cents)
  .map(([sign, id, whole, part]) => `{"id":${sign}${id},"amount":${whole}.${part}}`);

async function post(path: string, body: string, headers = {}): Promise<string> {
  const init = { method: "POST", body, headers: { "content-type": "application/json", ...headers } };
  return (await fetch(service.api.url + path, init)).text();
}

function requestWith(input: string, fields: object = {}): string {
  const request = invocation({ input: "INPUT", metadata: "INPUT", active_tool_set: TOOLS, ...fields });
  return JSON.stringify(request).replaceAll('"INPUT"', input);
}

const rpc = (method: string, params: string) => `{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}`;
const a2a = (method: string) => (request: string) =>
  post("/a2a", rpc(method, `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"data":${request}}]}}`), {
    "a2a-version": "1.0",
  });

const WAYS_IN = {
  http: (request: string) => post("/v1/invocations", request),
  mcp: (request: string) =>
    post("/mcp", rpc("tools/call", `{"name":"agent","arguments":${request}}`), {
      accept: "application/json, text/event-stream",
    }),
  a2a: a2a("SendMessage"),
  client: async (request: string) =>
    stringifyJson(await new Client(service.api).invoke(parseJson(request) as Invocation)),
};

const cli = (...argv: string[]) =>
  command([...argv, "--json"], { cwd: service.folder, env: { SYNEDRIX_URL: service.api.url } });

const WAYS_TO_EDIT = {
  http: (id: string, args: string) => post(`/v1/approvals/${id}/decision`, `{"decision":"edit","arguments":${args}}`),
  text: (id: string, args: string) =>
    post(`/v1/approvals/${id}/decision`, JSON.stringify({ decision: "edit", arguments: args })),
  cli: async (id: string, args: string) => (await cli("approvals", "edit", id, "--arguments", args)).out,
};

/** The model copies its input to `find`, that result to `echo`, that to `pay`, and the last result to its answer. */
function relay(found: string): void {
  service.tools.requests.length = 0;
  service.model.script(({ turn, input, toolResults }) => {
    const last = /\{"id".*?\}/.exec(toolResults.at(-1) ?? input)?.[0] ?? "nothing";
    return TOOLS[turn] ? { calls: [{ name: TOOLS[turn], arguments: last }] } : last;
  });
  service.tools.handle(({ path, method, raw }) => {
    if (path !== "/mcp") return { body: path.startsWith("/find") ? found : raw };
    if (method !== "POST") return { status: 405 };
    const body = answerMcpText(raw);
    return { status: body ? 200 : 202, body, headers: { "content-type": "application/json" } };
  });
}

test(
  "integers of up to 30 digits and money amounts keep every digit along every path",
  async () => {
    const { tools, model, api } = service;
    let count = 0;
    const property = fc.asyncProperty(payments, payments, payments, async (input, found, edited) => {
      const enter = Object.values(WAYS_IN)[count % 4];
      const edit = Object.values(WAYS_TO_EDIT)[count % 3];
      const run = `exact-${count++}`;
      relay(found);
      const request = requestWith(input, { invocation_id: run, callback_url: `${tools.url}/done` });
      expect(await enter(request)).toContain('"audit_head"');
      const [approval] = (await api.rested(run)).approvals;
      const [, id, amount] = /"id":(.*),"amount":(.*)\}/.exec(input) ?? [];
      expect(tools.requests.find(({ method, path }) => method === "GET" && path !== "/mcp")?.path).toBe(
        `/find/${id}?amount=${amount}&owner=${id}`,
      );
      expect(tools.at("/mcp").at(-1)?.raw).toContain(`"arguments":${found}`);
      const asked = await tools.waitFor(({ path, raw }) => path === "/gateway" && raw.includes(approval.approval_id));
      expect(asked.raw).toContain(`"arguments":${found}`);

      await edit(approval.approval_id, edited);
      const callback = await tools.waitFor(({ path, body }) => path === "/done" && body.invocation_id === run);
      expect(tools.at("/pay").map(({ raw }) => raw)).toEqual([edited]);
      expect(callback.raw).toContain(`"output":${edited}`);
      expect(await enter(request)).toContain(`"output":${edited}`);
      const history = model.requests
        .at(-1)
        ?.messages.flatMap((message) => ("tool_calls" in message && message.tool_calls) || []);
      expect(history?.slice(0, 2).map((call) => call.function.arguments)).toEqual([input, found]);
    });
    const known = `{"id":${ID},"amount":12345678901234567.89}`;
    await fc.assert(property, { seed: 1, numRuns: RUNS, endOnFailure: true, examples: [[known, known, known]] });
  },
  5000 * RUNS,
);

test("a rule tells an id from its neighbour, and streams, commands and the audit export carry it", async () => {
  const input = `{"id":${ID},"amount":19.99}`;
  const start = async (id: string, run: string) => {
    service.model.script(({ turn }) =>
      turn === 0 ? { calls: [{ name: "guarded", arguments: `{"id":${id}}` }] } : input,
    );
    return JSON.parse(await WAYS_IN.http(requestWith(input, { invocation_id: run, active_tool_set: ["guarded"] })));
  };
  expect((await start("1873450921756430336", "near")).status).toBe("succeeded");
  const [approval] = (await start(ID, "same")).approvals;
  expect((await cli("approvals", "show", approval.approval_id)).out).toContain(`"id": ${ID}`);
  await service.api.decide(approval);
  expect(service.tools.at("/guarded").map(({ raw }) => raw)).toEqual(['{"id":1873450921756430336}', `{"id":${ID}}`]);

  const events = [];
  for await (const item of new Client(service.api).stream("same")) events.push(item);
  expect(stringifyJson(events)).toContain(`"arguments":{"id":${ID}}`);
  expect(await a2a("SendStreamingMessage")(requestWith(input, { active_tool_set: [] }))).toContain(`"output":${input}`);

  service.writeFile("audit.json", (await cli("audit", "export", "same")).out);
  expect(await cli("audit", "verify", "audit.json")).toMatchObject({ code: 0 });
});

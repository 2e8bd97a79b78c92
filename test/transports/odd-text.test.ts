import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { afterEach, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { invocation } from "../support/api.ts";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const UNSTORABLE = ["a\u0000b", "half \ud83d"];
const RESERVED = ["__proto__", "constructor"];
const ID_FIELDS = ["invocation_id", "correlation_id", "causation_id", "thread_id", "subject_id"];

const { paths } = parse(readFileSync(new URL("../../openapi.yaml", import.meta.url), "utf8"));

const service = shareDeployment({
  registry: { tools: { send: httpTool("send") }, agents: { agent: iterativeAgent(["send"]) } },
});

afterEach(() => {
  expect(service.api.lines.splice(0).filter((line) => JSON.parse(line).level === "error")).toEqual([]);
  expect(Object.keys(Object.prototype)).toEqual([]);
});

describe.each([...UNSTORABLE, ...RESERVED])("%j", (text) => {
  const object = Object.fromEntries([[text, { polluted: text }]]);
  const json = JSON.stringify(object);

  test("in input, metadata, arguments, a result and the answer is kept as data", async () => {
    service.tools.handle(() => ({ body: object }));
    service.model.script(({ turn }) =>
      turn === 0 ? { content: text, calls: [{ name: "send", id: text, arguments: json }] } : `said ${text}`,
    );
    const fields = { active_tool_set: ["send"], input: object, metadata: object, thread_id: randomUUID() };
    const { body } = await service.api.invoke(fields);

    expect(body.status).toBe("succeeded");
    expect(body.output.toWellFormed()).toBe(`said ${text}`.toWellFormed());
    expect(JSON.stringify(body.metadata)).toBe(json);
    expect(service.tools.requests[0]?.raw).toBe(json);
    expect(service.model.requests[1]).toMatchObject({ input: json, toolResults: [json] });
    expect(JSON.stringify(await service.api.read(body))).toBe(JSON.stringify(body));
    expect((await service.api.read(body, "/audit")).valid).toBe(true);
    const [{ checkpoint_id }] = (await service.api.read(body, "/checkpoints")).items;
    expect(JSON.stringify((await service.api.read(body, `/checkpoints/${checkpoint_id}`)).state.input)).toBe(json);
    expect((await service.api.invoke({ ...fields, input: text })).body.status).toBe("succeeded");
  });

  test("as the name of a tool is refused like any other", async () => {
    service.model.script(({ turn }) => (turn === 0 ? { calls: [{ name: text, arguments: json }] } : "ok"));
    const { body } = await service.api.invoke({ active_tool_set: ["send"] });
    expect(body).toMatchObject({ status: "succeeded", events: [{ type: "agent.tool.unauthorized" }] });
    expect((await service.api.read(body, "/tool-calls")).items).toMatchObject([{ status: "unauthorized" }]);
  });

  test("as the name of a field is a warning at the top, and a 400 below", async () => {
    const { body } = await service.api.send("POST", "/v1/invocations", { ...invocation(), ...object });
    expect(body).toMatchObject({ status: "succeeded", warnings: [expect.stringContaining("not known")] });
    for (const field of ["limits", "agent_roles", "from", "approval_requirements"]) {
      expect((await service.api.invoke({ [field]: object })).status, field).toBe(400);
    }
  });

  test("as a name to look up is a 4xx", async () => {
    for (const fields of [
      { agent_id: text },
      { execution_pattern: text },
      { deployment_mode: text },
      { callback_url: text },
      { agent_roles: { critic: text } },
      { approval_requirements: [{ tool: text }, { node: text }] },
      { from: { invocation_id: text, checkpoint_id: text } },
    ]) {
      expect([400, 404], JSON.stringify(fields)).toContain((await service.api.invoke(fields)).status);
    }
  });
});

test.each(UNSTORABLE)("%j in an id is a 400 that names it", async (text) => {
  for (const path of ID_FIELDS) {
    expect(await service.api.invoke({ [path]: text })).toMatchObject({ status: 400, body: { errors: [{ path }] } });
  }
});

test.each([...RESERVED, "注文 👋 é", "'; select 1 -- %s \\", "👋".repeat(100)])(
  "%j is an id like any other",
  async (id) => {
    service.model.script(({ turn }) => (turn === 0 ? { calls: [{ name: "send" }] } : "ok"));
    const ids = Object.fromEntries(ID_FIELDS.map((field) => [field, id]));
    const { body } = await service.api.invoke({ ...ids, active_tool_set: ["send", id] });
    expect(body).toMatchObject({ invocation_id: id, correlation_id: id, actions: [{ status: "succeeded" }] });
    expect(await service.api.read(id)).toEqual(body);
    expect((await service.api.get(`/v1/invocations?subject_id=${encodeURIComponent(id)}`)).body.items).toEqual([body]);
  },
);

test.each(["a%00b", "%ED%A0%BD", "%", "__proto__", "x".repeat(3000)])(
  "odd text %# in any path or query parameter is never a 500",
  async (text) => {
    const { body: run } = await service.api.invoke();
    type Operation = { parameters?: { name: string; in: string }[] };
    for (const [path, operations] of Object.entries<Record<string, Operation>>(paths)) {
      for (const [method, { parameters = [] }] of Object.entries(operations)) {
        const real = path.replace("{id}", path.includes("agents") ? "agent" : run.invocation_id);
        const names = ["__proto__", ...parameters.filter((each) => each.in === "query").map(({ name }) => name)];
        const urls = [
          path.replace(/\{\w+\}/g, text),
          ...(method === "get" ? names.map((name) => `${real.replace("{item_id}", text)}?${name}=${text}`) : []),
        ];
        const body = method === "post" ? { decision: "approve" } : undefined;
        for (const url of urls) {
          const { status } = await service.api.send(method.toUpperCase(), url, body);
          expect(status, `${method} ${url.slice(0, 120)}`).toBeLessThan(500);
        }
      }
    }
  },
);

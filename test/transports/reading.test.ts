import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const TOOL_TOKEN = "test-token-of-the-tool";
const service = shareDeployment({
  registry: {
    tools: { pay: httpTool("pay", { approval: "always", headers: { authorization: "Bearer ${TOOL_TOKEN}" } }) },
    agents: {
      agent: iterativeAgent(["pay"], { description: "Pays." }),
      other: iterativeAgent(),
      panel: { execution_pattern: "consensus", voters: ["other", "other"] },
    },
  },
  env: { TOOL_TOKEN },
});

async function readPages(path: string, key: string): Promise<unknown[][]> {
  const pages = [];
  for (let cursor = ""; cursor !== null; ) {
    const { body } = await service.api.get(`${path}&cursor=${encodeURIComponent(cursor)}`);
    pages.push(body.items.map((item: Record<string, unknown>) => item[key]));
    cursor = body.next_cursor;
  }
  return pages;
}

describe("invocations", () => {
  beforeAll(async () => {
    await service.api.invoke({ invocation_id: "a", subject_id: "s 1&2" });
    await service.api.invoke({ invocation_id: "b", agent_id: "other", thread_id: "t" });
    await service.api.invoke({ invocation_id: "c", correlation_id: "corr-2", limits: { max_steps: 0 } });
  });

  test.each([
    ["status=&agent_id=", ["c", "b", "a"]],
    ["status=failed", ["c"]],
    ["agent_id=agent&status=succeeded", ["a"]],
    ["correlation_id=corr-1", ["b", "a"]],
    ["subject_id=s%201%262", ["a"]],
    ["thread_id=t", ["b"]],
    ["agent_id=%25", []],
  ])("?%s lists %j, newest first", async (query, ids) => {
    expect(await readPages(`/v1/invocations?${query}`, "invocation_id")).toEqual([ids]);
  });

  test("a listed envelope is the one that is read alone", async () => {
    expect((await service.api.get("/v1/invocations?status=failed")).body.items).toEqual([await service.api.read("c")]);
  });

  test("pages hold each run once, even runs accepted at the same moment", async () => {
    const runs = await Promise.all(Array.from({ length: 9 }, () => service.api.invoke({ correlation_id: "paged" })));
    const pages = await readPages("/v1/invocations?correlation_id=paged&limit=3", "invocation_id");
    expect(pages.map(({ length }) => length)).toEqual([3, 3, 3]);
    expect(pages.flat().sort()).toEqual(runs.map(({ body }) => body.invocation_id).sort());
  });

  test("events run from acceptance to the end, and page in order", async () => {
    expect(await readPages("/v1/invocations/a/events?limit=4", "type")).toEqual([
      ["invocation.accepted", "invocation.started", "node.started", "model.requested"],
      ["model.replied", "node.finished", "invocation.ended"],
    ]);
  });
});

test.each([
  ["/v1/invocations?limit=0", "limit"],
  ["/v1/invocations?limit=201", "limit"],
  ["/v1/invocations?limit=ten", "limit"],
  ["/v1/invocations?status=done", "status"],
  ["/v1/invocations?agent_id=a&agent_id=b", "agent_id"],
  ["/v1/invocations?correlationId=corr-1", "correlationId"],
  ["/v1/invocations?cursor=1", "cursor"],
  ["/v1/agents?cursor=gone", "cursor"],
])("GET %s is a 400 at %s", async (url, path) => {
  expect(await service.api.get(url)).toMatchObject({ status: 400, body: { errors: [{ path }] } });
});

test.each(["/v1/invocations/gone", "/v1/agents/gone", "/v1/agents/agent?version=sha256:0", "/v2/agents"])(
  "GET %s is a 404",
  async (url) => expect((await service.api.get(url)).status).toBe(404),
);

describe("agents", () => {
  test("are listed by id", async () => {
    expect(await readPages("/v1/agents?limit=2", "agent_id")).toEqual([["agent", "other"], ["panel"]]);
  });

  test("one has its definition, gates and topology, and no secret", async () => {
    const { body } = await service.api.get("/v1/agents/agent");
    expect(body).toMatchObject({
      version: (await service.api.invoke()).body.source.version,
      description: "Pays.",
      definition: { prompt: "You are a test." },
      gates: [{ tool: "pay", effect: "unsafe", approval: "always" }],
      graph: { nodes: expect.arrayContaining(["model", "tools"]) },
      topology: expect.stringContaining("-->"),
    });
    expect(JSON.stringify(body)).not.toContain(TOOL_TOKEN);
  });

  test("a version that has run is still read after the agent has gone", async () => {
    const { version } = (await service.api.invoke({ agent_id: "other" })).body.source;
    const registry = readFileSync(`${service.folder}/registry.yaml`, "utf8");
    service.writeRegistry({ agents: { agent: iterativeAgent() } });
    await service.api.reload();
    const [today, earlier, misnamed] = await Promise.all(
      ["other", `other?version=${version}`, `agent?version=${version}`].map((id) =>
        service.api.get(`/v1/agents/${id}`),
      ),
    );
    service.writeFile("registry.yaml", registry);
    await service.api.reload();
    expect([today?.status, earlier?.body.version, misnamed?.status]).toEqual([404, version, 404]);
  });
});

test("openapi.yaml has no dangling or unused schema, and describes every response", () => {
  const text = readFileSync(new URL("../../openapi.yaml", import.meta.url), "utf8");
  const referred = new Set([...text.matchAll(/#\/components\/schemas\/(\w+)/g)].map(([, name]) => name));
  expect(new Set(Object.keys(parse(text).components.schemas))).toEqual(referred);
  expect(text).not.toContain("Default Response");
});

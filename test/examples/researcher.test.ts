import { afterAll, expect, test } from "vitest";
import { loadRegistry } from "../../src/registry/load.ts";
import { callsInTurn, shareDeployment } from "../support/deployment.ts";
import { embeddingOf } from "../support/model-server.ts";
import { startSearxng } from "../support/searxng.ts";
import { RESEARCH, SHIPPED_GRAPHS, shippedResearcher } from "../support/shipped-graphs.ts";
import { startToolServer } from "../support/tool-server.ts";

const points = [{ id: 7, score: 0.9, payload: { page_content: "Lids are blue." } }];
const searxng = await startSearxng();
const qdrant = await startToolServer(() => ({ body: { result: { points } } }));
const supabase = await startToolServer(() => ({ body: [{ id: 1, statement: "Boxes are red." }] }));
afterAll(() => Promise.all([searxng, qdrant, supabase].map((server) => server.close())));

const service = shareDeployment(
  shippedResearcher({ SEARXNG_URL: searxng.url, QDRANT_URL: qdrant.url, SUPABASE_URL: supabase.url }),
);
const askEverySource = callsInTurn([
  ["look_up_facts", { subject: "boxes" }],
  ["search_documents", { query: "lids" }],
  ["web_search", { query: "crates" }],
]);

test("it loads with an empty environment", async () => {
  const { agents } = await loadRegistry(SHIPPED_GRAPHS, {});
  expect(agents.get("researcher")?.decision_scope.tools).toEqual(RESEARCH.active_tool_set);
});

test("it answers from canonical memory, stored documents and the web", async () => {
  service.model.script(askEverySource);
  const { body } = await service.api.invoke(RESEARCH);
  expect(body).toMatchObject({ status: "succeeded", actions: [], warnings: [], usage: { tool_calls: 3 } });
  expect(body.output).toMatch(/Boxes are red.*Lids are blue.*About crates/);
  expect(supabase.at("/rest/v1/facts")[0]?.path).toContain("subject=eq.boxes");
  expect(qdrant.at("/collections/documents/points/query")[0]?.body.query).toEqual(embeddingOf("lids"));
});

test("air-gapped, it neither searches the web nor embeds with a model that is not declared local", async () => {
  const searches = searxng.searches.length;
  service.model.script(askEverySource);
  const { body } = await service.api.invoke({ ...RESEARCH, deployment_mode: "air-gapped" });
  expect(body.output).toMatch(/Boxes are red.*could not embed the query with "embeddings"/);
  expect(body.warnings).toContainEqual(expect.stringContaining("web_search"));
  expect(searxng.searches).toHaveLength(searches);
  expect(service.model.requests.map(({ path }) => path)).not.toContain("/v1/embeddings");
});

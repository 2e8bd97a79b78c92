import { resolve } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { createModels } from "../src/models/create-models.ts";
import { createHttpClient } from "../src/outbound/client.ts";
import { loadRegistry } from "../src/registry/load.ts";
import { openToolbox } from "../src/tools/toolbox.ts";
import { embeddingOf, startModelServer } from "./support/model-server.ts";
import { startSearxng } from "./support/searxng.ts";
import { startToolServer } from "./support/tool-server.ts";
import { call, closedAfterTest, outcome } from "./support/toolbox.ts";

async function researcherTools(environment: Record<string, string>) {
  const registry = await loadRegistry(resolve("graphs"), environment);
  const http = createHttpClient();
  onTestFinished(() => http.close());
  const toolbox = await closedAfterTest(openToolbox({ registry, http, models: createModels({ registry, http }) }));
  return registry.agents.get("researcher")?.decision_scope.tools.map((name) => toolbox.get(name)) ?? [];
}

it("loads with an empty environment, its three tools unavailable", async () => {
  expect((await researcherTools({})).map((tool) => tool?.available)).toEqual([false, false, false]);
});

it("reaches each source that the environment names", async () => {
  const searxng = await closedAfterTest(startSearxng());
  const model = await closedAfterTest(startModelServer());
  const qdrant = await closedAfterTest(startToolServer(() => ({ body: { result: { points: [] } } })));
  const supabase = await closedAfterTest(startToolServer(() => ({ body: [{ statement: "Boxes are red." }] })));
  const [web, documents, facts] = await researcherTools({
    SEARXNG_URL: searxng.url,
    QDRANT_URL: qdrant.url,
    SUPABASE_URL: supabase.url,
    EMBEDDINGS_BASE_URL: model.url,
  });
  expect(await call(web, { query: "boxes" })).toEqual(outcome("succeeded", /About boxes/));
  expect(await call(facts, { subject: "boxes" })).toEqual(outcome("succeeded", /Boxes are red/));
  expect((await call(documents, { query: "boxes" })).status).toBe("succeeded");
  expect(qdrant.at("/collections/documents/points/query")[0]?.body.query).toEqual(embeddingOf("boxes"));

  // The embedding model is external unless it is declared otherwise.
  expect(await call(documents, { query: "boxes" }, { mode: "self-hosted" })).toEqual(outcome("failed", /"embeddings"/));
  expect(model.requests).toHaveLength(1);
});

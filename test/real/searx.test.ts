import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { callsInTurn, shareDeployment } from "../support/deployment.ts";
import { freePort } from "../support/server-process.ts";
import { RESEARCH, shippedResearcher } from "../support/shipped-graphs.ts";
import { prerequisite } from "./peers.ts";
import { createWorkplace } from "./program.ts";

const EXAMPLE_SETTINGS = "/usr/share/doc/searx/examples/settings.yml";

const port = await freePort();
const searx = `http://127.0.0.1:${port}`;
const workplace = createWorkplace();
afterAll(workplace.close);
const service = shareDeployment(shippedResearcher({ SEARXNG_URL: searx }));

beforeAll(async () => {
  const command = prerequisite("searx-run", "On Debian: apt-get install searx.");
  const settings = parse(readFileSync(EXAMPLE_SETTINGS, "utf8"), { uniqueKeys: false });
  Object.assign(settings.server, { port, bind_address: "127.0.0.1", secret_key: "only-for-this-test" });
  // The only engine is the tool server, so no query leaves this machine.
  settings.engines = [
    {
      name: "loopback",
      shortcut: "lo",
      engine: "json_engine",
      categories: "general",
      enable_http: true,
      timeout: 60,
      search_url: `${service.tools.url}/engine?q={query}`,
      results_query: "results",
      url_query: "url",
      title_query: "title",
      content_query: "content",
    },
  ];
  const env = { SEARX_SETTINGS_PATH: workplace.write("settings.yml", stringify(settings)) };
  await workplace.serve(command, [], env, async () => (await fetch(`${searx}/config`)).ok);
});

async function research(query: string): Promise<string> {
  service.model.script(callsInTurn([["web_search", { query }]]));
  const { body } = await service.api.invoke(RESEARCH);
  expect(body.status).toBe("succeeded");
  return body.output.replace("done: ", "");
}

const wordsSearched = () => service.tools.requests.map(({ path }) => new URL(path, searx).searchParams.get("q"));

test("the shipped researcher reads what searx found", async () => {
  const results = [{ title: "Bokser på lager", url: "https://example.org/boxes", content: "Boxes are red." }];
  service.tools.handle(() => ({ body: { results } }));
  expect(JSON.parse(await research("boxes & lids på lager"))).toEqual({ results });
  expect(wordsSearched()).toEqual(["boxes & lids på lager"]);
});

test("searx's commands are searched for as words, and an empty answer is named", async () => {
  service.tools.handle(() => ({ body: { results: [] } }));
  expect(await research("!lo ?lo :fr <3 boxes")).toMatch(/SearXNG.*found nothing\. Try/);
  expect(wordsSearched()).toEqual(["lo lo fr 3 boxes"]);
});

// Last, because searx then suspends the engine.
test("an engine that fails is named to the model", async () => {
  service.tools.handle(() => ({ status: 500 }));
  expect(await research("boxes")).toMatch(/engines failed: loopback/);
});

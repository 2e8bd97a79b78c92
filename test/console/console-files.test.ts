import { expect, test } from "vitest";
import { iterativeAgent, shareDeployment } from "../support/deployment.ts";

const service = shareDeployment({
  registry: { agents: { agent: iterativeAgent() } },
  env: {
    API_KEYS: JSON.stringify([{ name: "n8n", secret: "invoker-secret-0123456789abcdef0123", roles: ["invoker"] }]),
  },
});

const get = (path: string, headers = {}) => fetch(`${service.api.url}${path}`, { headers });

test.each(["/", "/console", "/console/"])("%s leads to the page, with no key and a strict policy", async (path) => {
  const page = await get(path);
  expect([page.status, page.url]).toEqual([200, `${service.api.url}/console/`]);
  expect(await page.text()).toContain("<title>Synedrix console</title>");
  const policy = page.headers.get("content-security-policy");
  expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
  expect(policy).not.toMatch(/unsafe|\*|https?:|data:/);
});

test("a file that has not changed is not sent again", async () => {
  const etag = (await get("/console/icon.svg")).headers.get("etag");
  expect((await get("/console/icon.svg", { "if-none-match": etag })).status).toBe(304);
  expect((await get("/console/", { "if-none-match": etag })).status).toBe(200);
});

test("a browser keeps the files that the page names, but not the page or another release's files", async () => {
  const page = await get("/console/");
  const [script] = /v-\w+\/main\.js/.exec(await page.text());
  const answers = [page, await get(`/console/${script}`), await get("/console/v-0000000000000000/main.js")];
  expect(answers.map(({ status, headers }) => [status, headers.get("cache-control")])).toEqual([
    [200, "no-cache"],
    [200, "max-age=31536000, immutable"],
    [200, "no-cache"],
  ]);
});

test.each(["tsconfig.json", "..%2Fpackage.json", "lib/pg.js", "__proto__"])("%s is not served", async (path) => {
  expect((await get(`/console/${path}`)).status).toBe(404);
});

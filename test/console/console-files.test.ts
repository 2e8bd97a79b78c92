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

test.each(["tsconfig.json", "..%2Fpackage.json", "lib/pg.js", "__proto__"])("%s is not served", async (path) => {
  expect((await get(`/console/${path}`)).status).toBe(404);
});

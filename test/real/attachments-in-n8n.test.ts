import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { invocation } from "../support/api.ts";
import { iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { shippedWorkflows } from "../support/n8n-workflows.ts";
import { dataUrlOf, samplePdf, samplePng } from "../support/sample-files.ts";
import { callerWorkflow, prepareN8n } from "./n8n-server.ts";

const KEY = "i".repeat(32);

const n8n = await prepareN8n();
afterAll(n8n.close);
const service = shareDeployment({
  registry: { agents: { agent: iterativeAgent() } },
  env: { API_KEYS: JSON.stringify([{ name: "invoker", secret: KEY, roles: ["invoker"] }]) },
});

beforeAll(async () => {
  const { "call-with-files": shipped } = shippedWorkflows({ "http://langgraph-agent:8765": service.api.url });
  const caller = callerWorkflow();
  // The user's workflow keeps the files that were uploaded to its webhook.
  const input = caller.nodes.find(({ name }) => name === "Input");
  Object.assign(input ?? {}, {
    type: "n8n-nodes-base.code",
    typeVersion: 2,
    parameters: {
      jsCode: "return $input.all().map(({ json, binary }) => ({ json: JSON.parse(json.body.invocation), binary }));",
    },
  });
  const credential = { id: "synedrixInvoker", name: "synedrixInvoker", type: "httpBearerAuth", data: { token: KEY } };
  await n8n.install([shipped, caller], [credential], ["/webhook/caller"]);
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.log(n8n.log())));

async function upload(files: File[]) {
  const [path, body] = [`/report/${randomUUID()}`, new FormData()];
  body.set("id", "synedrixCallFiles");
  body.set("invocation", JSON.stringify(invocation()));
  body.set("report_to", service.tools.url + path);
  for (const [index, file] of files.entries()) body.set(`file${index}`, file);
  await fetch(`${n8n.url}/webhook/caller`, { method: "POST", body });
  return (await service.tools.waitFor((request) => request.path === path)).body;
}

test("an item's image and PDF reach the model, byte for byte", async () => {
  const [png, pdf] = [samplePng(200_000), samplePdf()];
  const envelope = await upload([
    new File([new Uint8Array(png)], "screen.png", { type: "image/png" }),
    new File([new Uint8Array(pdf)], "invoice.pdf", { type: "application/pdf" }),
  ]);
  expect(envelope).toMatchObject({ status: "succeeded", warnings: [] });
  expect(service.model.requests[0]?.messages[1]?.content?.slice(1)).toEqual([
    { type: "image_url", image_url: { url: dataUrlOf(png) } },
    { type: "file", file: { filename: "invoice.pdf", file_data: dataUrlOf(pdf) } },
  ]);
});

test("an item with no file is a plain call, and one with another kind of file stops the workflow", async () => {
  expect(await upload([])).toMatchObject({ status: "succeeded" });
  const stopped = await upload([new File(["a,b"], "rows.csv", { type: "text/csv" })]);
  expect(JSON.stringify(stopped)).toContain("rows.csv is text/csv");
  expect(service.model.requests).toHaveLength(1);
});

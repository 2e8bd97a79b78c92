import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { callsInTurn, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { freePort } from "../support/server-process.ts";
import { createWorkplace } from "./program.ts";

const SERVER = fileURLToPath(
  new URL("../../node_modules/@modelcontextprotocol/server-everything/dist/index.js", import.meta.url),
);
/** The server has no setting for its address, and would listen on every interface. */
const ON_LOOPBACK = `
const { prototype } = require("node:net").Server;
const { listen } = prototype;
prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest); };`;

const port = await freePort();
const url = `http://127.0.0.1:${port}/mcp`;
const workplace = createWorkplace();
afterAll(workplace.close);

const addresses = { stdio: { command: process.execPath, args: [SERVER, "stdio"] }, http: { url } };
const tools = Object.fromEntries(
  Object.entries(addresses).flatMap(([transport, address]) => [
    [`${transport}_sum`, { kind: "mcp", ...address, tool: "get-sum", approval: "always", fixed_args: { b: "40" } }],
    [`${transport}_image`, { kind: "mcp", ...address, tool: "get-tiny-image", effect: "read" }],
  ]),
);
const service = shareDeployment({ registry: { tools, agents: { agent: iterativeAgent(Object.keys(tools)) } } });

const serve = () =>
  workplace.serve(
    process.execPath,
    ["--require", workplace.write("on-loopback.cjs", ON_LOOPBACK), SERVER, "streamableHttp"],
    { PORT: String(port) },
    () => fetch(url),
  );
let server: Awaited<ReturnType<typeof serve>>;
beforeAll(async () => {
  server = await serve();
});

test.each(Object.keys(addresses))("over %s, its tools are offered, approved and called", async (transport) => {
  const [sum, image] = [`${transport}_sum`, `${transport}_image`];
  service.model.script(callsInTurn([[sum, { a: 2 }], [image]]));
  const paused = await service.api.invoke({ active_tool_set: [sum, image] });
  expect(paused.body.approvals).toMatchObject([{ tool: sum, arguments: { a: 2 }, fixed_arguments: { b: 40 } }]);
  expect(service.model.requests[0].body.tools).toContainEqual({
    type: "function",
    function: expect.objectContaining({ name: sum, parameters: expect.objectContaining({ required: ["a"] }) }),
  });

  const { body } = await service.api.decide(paused.body.approvals[0]);
  expect(body).toMatchObject({ actions: [{ tool: sum, status: "succeeded" }], warnings: [] });
  expect(body.output).toMatch(/is 42.*image of type image\/png, left out/s);
});

test("an approval outlives a restart of the server", async () => {
  service.model.script(callsInTurn([["http_sum", { a: 1 }]]));
  const paused = await service.api.invoke({ active_tool_set: ["http_sum"] });
  await server.stop();
  server = await serve();
  const { body } = await service.api.decide(paused.body.approvals[0]);
  expect(body).toMatchObject({ output: expect.stringMatching(/is 41/), actions: [{ status: "succeeded" }] });
});

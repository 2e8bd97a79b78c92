import { expect, test } from "vitest";
import { loadSettings } from "../../src/settings/load.ts";
import { command } from "../support/command.ts";
import { listenOnLoopback } from "../support/loopback.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

test("keygen gives a key its groups, and refuses one that would break the line", async () => {
  const keygen = (groups: string) =>
    command(["keygen", "--roles", "approver", "--groups", groups], { cwd: scratchFolder() });
  const { out } = await keygen("finance, Support Leads");
  expect(loadSettings({}, scratchFolder({ ".env": out })).apiKeys).toMatchObject([
    { groups: ["finance", "Support Leads"] },
  ]);
  expect(await keygen("o'clock")).toMatchObject({ code: 2, out: "" });
});

test.each([
  ["api", "API_KEYS"],
  ["signing", "SIGNING_KEYS"],
])("keygen %s warns when its line would replace an earlier one", async (kind, variable) => {
  const keygen = (text: string | Buffer) => command(["keygen", kind], { cwd: scratchFolder({ ".env": text }) });
  const first = await keygen(`# ${variable}=\n`);
  expect(first.err).toContain("a later line replaces an earlier one");
  expect(first.err).not.toContain("already set");
  const second = await keygen(`PORT=9000\n${first.out}`);
  expect(second).toMatchObject({ code: 0, err: expect.stringContaining(`.env:2: ${variable} is already set`) });
  expect(second.out).toMatch(new RegExp(`^${variable}=.*\n$`));
  expect(await keygen(Buffer.from("A=b", "utf16le"))).toMatchObject({ code: 0 });
});

test("audit keys says so when the service signs nothing", async () => {
  const server = await listenOnLoopback((_request, response) => {
    response.setHeader("content-type", "application/json").end('{"keys":[]}');
  });
  const result = await command(["audit", "keys"], { cwd: scratchFolder(), env: { SYNEDRIX_URL: server.url } });
  await server.close();
  expect(result).toMatchObject({ code: 1, out: "", err: expect.stringContaining("SIGNING_KEYS") });
});

test("a case's untrusted_input reaches the model and taints the run", async () => {
  const cwd = scratchFolder({
    "graphs/registry.yaml": `
      models: { default: { base_url: "", model: none } }
      tools: { send: { kind: calculator, effect: unsafe } }
      agents: { agent: { execution_pattern: iterative, decision_scope: { tools: [send] } } }`,
    "graphs/agent.test.yaml": `
      cases:
        - name: asks
          agent_id: agent
          input: Answer it.
          untrusted_input: A stranger's words.
          active_tool_set: [send]
          model_replies: { agent: [{ sees: stranger's words, calls: [{ tool: send, arguments: { expression: "1" } }] }] }
          expect: { status: awaiting_approval }`,
  });
  expect(await command(["test"], { cwd })).toMatchObject({ code: 0, out: expect.stringContaining("1 passed") });
});

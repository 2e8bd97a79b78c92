import { beforeEach, expect, test } from "vitest";
import { httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { doing, invokeUntilWaiting, obedient, statusesOf, waiting } from "../support/obedient.ts";

const overFive = { count: "preview.rows", over: 5, ask: "anyone" };
const deleting = (more: object) => httpTool("delete", { preview: "count_rows", rules: [overFive], ...more });
const actions = {
  delete_rows: deleting({ rules: [overFive, { when: "has(args.all) && preview.rows > 1000", deny: "Too many." }] }),
  always: deleting({ rules: [], approval: "always" }),
  mine: deleting({ fixed_args: { owner: "subject_id" } }),
  guarded: deleting({ preview: "count_guarded" }),
  remote: deleting({ preview: "count_remote" }),
};
const service = shareDeployment({
  registry: {
    tools: {
      ...actions,
      count_rows: httpTool("count", { effect: "read" }),
      count_guarded: httpTool("count", { effect: "read", rules: [{ when: "true", deny: "No counting." }] }),
      count_remote: httpTool("count", { effect: "read", locality: "external" }),
    },
    agents: { agent: iterativeAgent(Object.keys(actions)) },
  },
});

/** What the preview answers. Nothing makes it fail. */
let counted: object | undefined;
beforeEach(() => {
  counted = { rows: 203 };
  service.model.script(obedient);
  service.tools.handle(({ path, body }) => {
    if (path !== "/count") return undefined;
    return counted ? { body: body.filter === "few" ? { rows: 2 } : counted } : { status: 400 };
  });
});

const fieldsFor = (tool: string, args: object = { filter: "inactive" }) => ({
  active_tool_set: [tool],
  input: doing([[tool, args]]),
});
const call = async (tool: string, args?: object, more = {}) =>
  (await service.api.invoke({ ...fieldsFor(tool, args), ...more })).body;
const decide = async (paused: { approvals: [{ approval_id: string }] }, decision?: object) =>
  (await service.api.decide(paused.approvals[0], decision)).body;
const paths = () => service.tools.requests.map(({ path }) => path);
const codesOf = ({ reasons }: { reasons: { code: string }[] }) => reasons.map(({ code }) => code);

test("a delete that would hit 203 rows waits and shows 203, whatever the model claims, and asks again if they grow", async () => {
  const args = { filter: "inactive", rows: 3, preview: { rows: 3 } };
  const first = await call("delete_rows", args);
  expect(first.approvals).toMatchObject([{ preview: { rows: 203 }, reason: expect.stringContaining("203") }]);
  expect(service.tools.requests).toMatchObject([{ path: "/count", body: args }]);

  counted = { rows: 204 };
  const second = await decide(first);
  expect(second.approvals).toMatchObject([{ preview: { rows: 204 }, reason: expect.stringContaining("204") }]);
  expect(codesOf(second.approvals[0])).toContain("preview_changed");
  expect(paths()).toEqual(["/count", "/count"]);

  expect(await decide(second)).toMatchObject({ status: "succeeded", actions: [{ status: "succeeded" }] });
  expect(paths()).toEqual(["/count", "/count", "/count", "/delete"]);
});

test("a small delete goes ahead, and its preview is on record, outside the scope and the limits", async () => {
  const ended = await call("delete_rows", { filter: "few" }, { limits: { max_tool_calls: 1 } });
  expect(ended.status).toBe("succeeded");
  const [action, preview] = (await service.api.read(ended, "/tool-calls")).items;
  expect(preview).toMatchObject({ tool: "count_rows", preview_of: action.call_id, status: "succeeded" });
  expect((await service.api.read(ended, `/tool-calls/${preview.call_id}`)).result).toBe('{"rows":2}');
  expect((await call("count_rows", {}, { active_tool_set: ["delete_rows"] })).output).toContain("not authorized");
  expect(paths()).toEqual(["/count", "/delete"]);
});

test("only a value that a rule reads renews an approval, or any value if no rule reads one", async () => {
  counted = { rows: 203, at: 1 };
  const [ruled, unruled] = [await call("delete_rows"), await call("always")];
  counted = { rows: 203, at: 2 };
  expect((await decide(ruled)).status).toBe("succeeded");
  expect((await decide(unruled)).approvals).toMatchObject([{ preview: counted }]);
});

test("an approved call is denied if its new preview is", async () => {
  const paused = await call("delete_rows", { all: true });
  counted = { rows: 1001 };
  expect((await decide(paused)).actions).toMatchObject([{ status: "rejected", reason: "Too many." }]);
  expect(paths()).not.toContain("/delete");
});

test("a preview that fails fires its rules, and nothing is sent until a person has seen one", async () => {
  const seen = await call("delete_rows");
  counted = undefined;
  expect(codesOf((await decide(seen)).approvals[0])).toContain("preview_failed");
  expect(statusesOf(await call("delete_rows", { all: true }))).toEqual(["rejected"]);
  const blind = await call("delete_rows");
  expect(blind.approvals).toMatchObject([{ preview: null, reasons: [{ code: "rule_not_evaluated" }] }]);
  counted = { rows: 203 };
  expect((await decide(blind)).approvals).toMatchObject([{ preview: { rows: 203 } }]);
  expect(paths()).not.toContain("/delete");
});

test("an edit gets a preview of its own", async () => {
  const edit = async (args: object) => decide(await call("delete_rows"), { decision: "edit", arguments: args });
  expect((await edit({ filter: "few" })).status).toBe("succeeded");
  const paused = await call("delete_rows");
  counted = { rows: 900 };
  const widened = await decide(paused, { decision: "edit", arguments: { filter: "any" } });
  expect(widened.approvals).toMatchObject([{ arguments: { filter: "any" }, preview: { rows: 900 } }]);
  expect(service.tools.at("/delete").map(({ body }) => body)).toEqual([{ filter: "few" }]);
});

test("the preview gets the fixed arguments", async () => {
  await call("mine", { owner: "bob" }, { subject_id: "ann" });
  expect(service.tools.requests).toMatchObject([{ path: "/count", body: { owner: "ann" } }]);
});

test("the preview's own rules and the mode apply to it", async () => {
  for (const paused of [await call("guarded"), await call("remote", {}, { deployment_mode: "air-gapped" })])
    expect(paused.approvals).toMatchObject([{ preview: null, reasons: [{ code: "rule_not_evaluated" }] }]);
  expect(paths()).toEqual([]);
});

test("a stop holds the preview, and a call that a stop has held is previewed again", async () => {
  const { api } = service;
  const stop = async (tool: string) => (await api.send("POST", "/v1/stops", { tool, reason: "A test." })).body.stop_id;
  const [ofPreview, ofAction] = [await stop("count_rows"), await stop("delete_rows")];
  counted = { rows: 1 };
  const held = await invokeUntilWaiting(api, fieldsFor("delete_rows"));
  expect([held.waiting[0].stop_id, paths()]).toEqual([ofPreview, []]);
  await api.send("DELETE", `/v1/stops/${ofPreview}`);
  await expect.poll(async () => (await waiting(api, held)).waiting[0].stop_id, { timeout: 50_000 }).toBe(ofAction);
  counted = { rows: 203 };
  await api.send("DELETE", `/v1/stops/${ofAction}`);
  expect((await api.rested(held)).approvals).toMatchObject([{ preview: { rows: 203 } }]);
  expect(paths()).toEqual(["/count", "/count"]);
});

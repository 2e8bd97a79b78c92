import { randomUUID } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { expect, test } from "vitest";
import { command } from "../support/command.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { eventually } from "../support/store.ts";

type Run = { invocation_id: string };

const [NEW, OLD, NEITHER] = ["n", "o", "x"].map((letter) => `whsec_${btoa(letter.repeat(32))}`);
const secretOf = (label: string) => `${label}-0123456789abcdef0123456789`;
const KEYS = {
  old: { name: "n8n", roles: ["invoker", "approver"] },
  new: { name: "n8n", roles: ["invoker", "approver"] },
  admin: { name: "root", roles: ["admin"] },
  reader: { name: "reader", roles: ["auditor", "approver"] },
  stranger: { name: "stranger", roles: ["invoker", "admin"], tenant: "other" },
};

const service = shareDeployment({
  registry: { tools: { pay: httpTool("pay", { approval: "always" }) }, agents: { agent: iterativeAgent(["pay"]) } },
  env: ({ TOOL_URL }) => ({
    CALLBACK_ALLOWED_ORIGINS: TOOL_URL,
    WEBHOOK_SECRET: `${NEW} , ${OLD},`,
    API_KEYS: JSON.stringify(Object.entries(KEYS).map(([label, key]) => ({ ...key, secret: secretOf(label) }))),
  }),
});
const as = (label: keyof typeof KEYS) => service.api.withKey(secretOf(label));
const start = async () => (await as("old").invoke({ callback_url: `${service.tools.url}/wait` })).body;
const retry = (label: keyof typeof KEYS, { invocation_id }: Run, id: string) =>
  as(label).send("POST", `/v1/invocations/${invocation_id}/deliveries/${id}/retry`);
const deliveryOnce = (run: Run, expected: object) =>
  eventually(async () => {
    const [delivery] = (await as("old").read(run, "/deliveries")).items;
    expect(delivery).toMatchObject(expected);
    return delivery;
  });

test("a receiver can check a delivery with either secret, and both are masked", async () => {
  service.model.script(() => `${NEW} ${OLD}`);
  await start();
  const { raw, headers } = await service.tools.waitFor(({ path }) => path === "/wait");
  const check = (secret: string) => new Webhook(secret).verify(raw, headers as Record<string, string>);
  for (const secret of [NEW, OLD]) expect(check(secret)).toMatchObject({ output: "[redacted] [redacted]" });
  expect(() => check(NEITHER)).toThrow();
});

test("two keys with one name are one caller, so neither can decide what the other started", async () => {
  service.model.script(callsInTurn([["pay"]]));
  const fields = { invocation_id: randomUUID(), active_tool_set: ["pay"] };
  const { body: run } = await as("old").invoke(fields);
  expect((await as("new").invoke(fields)).body).toEqual(run);
  expect((await as("new").decide(run.approvals[0])).status).toBe(403);
  expect((await as("reader").decide(run.approvals[0])).body.status).toBe("succeeded");
});

test("a delivery that was given up is sent again, as it was and under its id", async () => {
  service.tools.handle(() => ({ status: 410 }));
  const run = await start();
  const { delivery_id } = await deliveryOnce(run, { status: "failed" });
  expect(service.api.lines.find((line) => line.includes(delivery_id))).toContain(run.invocation_id);
  service.tools.handle(() => undefined);
  expect(await retry("admin", run, delivery_id)).toMatchObject({
    status: 202,
    body: { delivery_id, status: "pending" },
  });
  await deliveryOnce(run, { status: "delivered", attempts: 2, history: [{ status: 410 }, { status: 200 }] });

  const cli = (...argv: string[]) =>
    command(["deliveries", ...argv], {
      cwd: scratchFolder(),
      env: { SYNEDRIX_URL: service.api.url, SYNEDRIX_API_KEY: secretOf("new") },
    });
  expect((await cli("retry", run.invocation_id, delivery_id)).code).toBe(0);
  await deliveryOnce(run, { status: "delivered", attempts: 3 });
  expect((await cli("list", run.invocation_id)).out).toBe(
    `${delivery_id}  invocation.ended to callback: delivered (3 attempts; last: HTTP 200)\n`,
  );
  const sent = service.tools.at("/wait").map(({ headers, raw }) => [headers["webhook-id"], raw]);
  expect(sent).toEqual(Array(3).fill([delivery_id, sent[0][1]]));
});

test.skipIf(!hasPostgres)("an old delivery gets a fresh allowance of attempts", async () => {
  const answers = [{ status: 410 }, { status: 503 }];
  service.tools.handle(() => answers.shift());
  const run = await start();
  const { delivery_id } = await deliveryOnce(run, { status: "failed" });
  const sql = "update synedrix.deliveries set created_at = now() - interval '9 days', attempts = 40 where id = $1";
  await service.database.query(sql, [delivery_id]);
  await retry("new", run, delivery_id);
  await deliveryOnce(run, { status: "delivered", attempts: 42 });
});

test("a long wait is cut short, but an attempt that is under way is not doubled", async () => {
  service.tools.handle(() => ({ status: 503, headers: { "retry-after": "3600" } }));
  const run = await start();
  const { delivery_id } = await deliveryOnce(run, { last_answer: { status: 503 } });
  const answer = latch();
  service.tools.handle(() => answer.opened.then(() => undefined));
  await retry("new", run, delivery_id);
  await service.tools.waitFor(({ path }) => path === "/wait", 2);
  const { body: again } = await retry("new", run, delivery_id);
  expect(Date.parse(again.next_attempt_at)).toBeGreaterThan(Date.now());
  answer.open();
  await deliveryOnce(run, { status: "delivered", attempts: 2 });
});

test("a retry is refused without the role, in another tenant or run, and after erasure", async () => {
  const [run, other] = [await start(), await start()];
  const { delivery_id } = await deliveryOnce(run, { status: "delivered" });
  const codes = async (...replies: ReturnType<typeof retry>[]) =>
    (await Promise.all(replies)).map(({ body }) => body.code);
  expect(
    await codes(
      retry("reader", run, delivery_id),
      retry("stranger", run, delivery_id),
      retry("new", other, delivery_id),
      retry("new", run, "not-an-id%00"),
    ),
  ).toEqual(["forbidden", "not_found", "not_found", "not_found"]);
  await as("admin").send("DELETE", `/v1/invocations/${run.invocation_id}`);
  expect(await codes(retry("new", run, delivery_id))).toEqual(["erased"]);
  await deliveryOnce(run, { status: "delivered", attempts: 1 });
});

import { randomBytes, randomUUID } from "node:crypto";
import { pino } from "pino";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { createHttpClient } from "../../src/outbound/client.ts";
import {
  createDeliverer,
  type DelivererOptions,
  type DeliveryPayload,
  SLOTS_PER_ORIGIN,
} from "../../src/outbound/deliverer.ts";
import type { Database } from "../../src/store/database.ts";
import { claimDeliveries, listDeliveries, MAX_HISTORY, recordAttempt } from "../../src/store/deliveries.ts";
import { ENGINES, eventually, openMigrated, silentLog } from "../support/store.ts";
import { startToolServer, type ToolHandler } from "../support/tool-server.ts";

const BODY = '{"text":"é😀"}';
const ONE_EACH = { hitl_gateway: 1, events: 1, callback: 1 };
const never = () => new Promise<never>(() => {});

async function receiver(handler?: ToolHandler) {
  const server = await startToolServer(handler);
  onTestFinished(() => server.close());
  return server;
}

describe.each(ENGINES)("the deliverer on %s", (engine) => {
  let database: Database;
  const parcels = new Map<string, DeliveryPayload>();
  beforeAll(async () => {
    database = await openMigrated(engine);
  });
  beforeEach(() => database.query("delete from synedrix.deliveries"));
  afterAll(() => database.close());

  async function enqueue(
    url: string,
    { target = "callback", count = 1, parcel = {} as Partial<DeliveryPayload> } = {},
  ) {
    const runId = randomUUID();
    parcels.set(runId, { url, body: BODY, localOnly: false, onBlocked: async () => {}, ...parcel });
    await database.query(
      `insert into synedrix.deliveries (id, run_id, seq, target, type)
       select gen_random_uuid(), $1, seq, $2, 'run.completed' from generate_series(1, $3::int) seq`,
      [runId, target, count],
    );
    return runId;
  }

  /** Woken once and never swept, so what follows comes from its own timers. */
  function start(options: Partial<DelivererOptions> = {}) {
    const http = options.http ?? createHttpClient({});
    const deliverer = createDeliverer({
      database,
      http,
      log: silentLog,
      load: async ({ runId }) => parcels.get(runId),
      ...options,
    });
    onTestFinished(() => deliverer.stop().then(() => http.close()));
    deliverer.wake();
    return deliverer;
  }

  const settled = (runId: string) =>
    eventually(async () => {
      const items = await listDeliveries(database, runId);
      expect(items.map(({ status }) => status)).not.toContain("pending");
      return items;
    });

  test("signs and retries under one id, and keeps neither the query nor the reply", async () => {
    const replies = [{ status: 409, body: { message: "hush is running already" } }, { status: 409 }];
    const server = await receiver(() => replies.shift());
    const runId = await enqueue(`${server.url}/webhook-waiting/7?signature=hush%2f+a`);
    const [webhookSecret, lines, onAttempt] = [`whsec_${randomBytes(24).toString("base64")}`, [] as string[], vi.fn()];
    start({
      webhookSecrets: [webhookSecret],
      onAttempt,
      log: pino({ level: "trace" }, { write: (line) => void lines.push(line) }),
    });
    const [item] = await settled(runId);
    expect(item).toMatchObject({
      status: "delivered",
      attempts: 3,
      last_answer: { status: 200 },
      next_attempt_at: null,
    });
    expect(item?.history.map(({ status }) => status)).toEqual([409, 409, 200]);
    expect(server.requests).toHaveLength(3);
    for (const { path, headers, raw } of server.requests) {
      expect(path).toBe("/webhook-waiting/7?signature=hush%2f+a");
      expect(headers).toMatchObject({ "webhook-id": item?.delivery_id, "content-type": "application/json" });
      expect(new Webhook(webhookSecret).verify(raw, headers as Record<string, string>)).toEqual(JSON.parse(BODY));
    }
    await eventually(() =>
      expect(onAttempt.mock.calls.map(([, outcome]) => outcome)).toEqual(["retrying", "retrying", "delivered"]),
    );
    expect(lines).toHaveLength(3);
    expect(JSON.stringify([lines, item])).not.toContain("hush");
  });

  test("follows no redirect, stops at 410, and sends the id and time without a secret", async () => {
    const replies = [{ status: 307, headers: { location: "/elsewhere" } }, { status: 410 }];
    const server = await receiver(() => replies.shift());
    const runId = await enqueue(`${server.url}/hook`, { target: "events" });
    start();
    expect(await settled(runId)).toMatchObject([{ status: "failed", history: [{ status: 307 }, { status: 410 }] }]);
    expect(server.requests.map(({ path }) => path)).toEqual(["/hook", "/hook"]);
    const names = Object.keys(server.requests[0]?.headers ?? {}).filter((name) => name.startsWith("webhook-"));
    expect(names.sort()).toEqual(["webhook-id", "webhook-timestamp"]);
  });

  test("schedules by Retry-After", async () => {
    const server = await receiver(() => ({ status: 429, headers: { "retry-after": "3600" } }));
    const runId = await enqueue(server.url);
    start();
    await eventually(async () => {
      const [item] = await listDeliveries(database, runId);
      expect(Date.parse(item?.next_attempt_at ?? "") - Date.now()).toBeGreaterThan(3_000_000);
    });
  });

  test("withholds what may not leave, and what is no longer there", async () => {
    const server = await receiver();
    const onBlocked = vi.fn(async () => {});
    const blocked = await enqueue(server.url, { parcel: { localOnly: true, onBlocked } });
    const erased = await enqueue(server.url);
    parcels.delete(erased);
    start({ http: createHttpClient({ localHosts: ["127.0.0.2"] }) });
    for (const runId of [blocked, erased]) expect(await settled(runId)).toMatchObject([{ status: "withheld" }]);
    expect(onBlocked).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("127.0.0.1"));
    expect(server.connections).toBe(0);
  });

  test("tries again after a body that could not be loaded and a receiver that does not answer", async () => {
    const server = await receiver(never);
    const runId = await enqueue(server.url);
    const load = vi.fn(async () => parcels.get(runId)).mockRejectedValueOnce(new Error("no key"));
    start({ load, attemptTimeoutMs: 200 });
    await eventually(async () => {
      const [item] = await listDeliveries(database, runId);
      expect(item?.history[0]?.error).toMatch(/could not be prepared/);
      expect(item?.history[1]?.error).toMatch(/No answer .* within 0.2 s/);
    });
  });

  test("works off a backlog on two replicas, sending each once", async () => {
    const server = await receiver();
    const runs = [
      await enqueue(server.url, { count: 150 }),
      await enqueue(server.url, { target: "events", count: 60 }),
    ];
    start();
    start();
    for (const runId of runs) for (const { attempts } of await settled(runId)) expect(attempts).toBe(1);
    expect(server.requests).toHaveLength(210);
  });

  test("is not held up by a receiver that hangs, and on stopping releases what it holds", async () => {
    const [slow, quick] = [await receiver(never), await receiver()];
    const stuck = await enqueue(slow.url, { count: 100 });
    await enqueue(slow.url, { target: "events", count: 40 });
    const others = [await enqueue(quick.url), await enqueue(quick.url, { target: "hitl_gateway" })];
    const deliverer = start({ attemptTimeoutMs: 600_000 });
    for (const runId of others) expect(await settled(runId)).toMatchObject([{ status: "delivered" }]);
    await slow.waitFor(() => true, 2 * SLOTS_PER_ORIGIN);
    expect(slow.requests).toHaveLength(2 * SLOTS_PER_ORIGIN);
    await deliverer.stop();
    slow.handle(() => undefined);
    const sweep = setInterval(start().wake, 100);
    onTestFinished(() => clearInterval(sweep));
    for (const { status } of await settled(stuck)) expect(status).toBe("delivered");
  });

  test("takes over when a lease runs out, and ignores the late result of its holder", async () => {
    const runId = await enqueue("unused");
    const [stale] = await claimDeliveries(database, ONE_EACH, 0);
    const [current] = await eventually(async () => {
      const claimed = await claimDeliveries(database, ONE_EACH, 600_000);
      expect(claimed).toHaveLength(1);
      return claimed;
    });
    if (!stale || !current) throw new Error("nothing was claimed");
    expect(await claimDeliveries(database, ONE_EACH, 0)).toEqual([]);
    await recordAttempt(database, stale, { status: "failed", answer: { status: 410, error: null }, retryInMs: 0 });
    for (let status = 500; status <= 500 + MAX_HISTORY; status++) {
      await recordAttempt(database, current, {
        status: "pending",
        answer: { status, error: "\0\ud83d" },
        retryInMs: 0,
      });
    }
    const [item] = await listDeliveries(database, runId);
    expect(item).toMatchObject({ status: "pending", attempts: 2, last_answer: { status: 500 + MAX_HISTORY } });
    expect(item?.history).toHaveLength(MAX_HISTORY);
  });

  test("folds many wake-ups into two statements", async () => {
    const query = vi.fn(database.query);
    const deliverer = start({ database: { query } as Pick<Database, "query"> });
    for (let n = 0; n < 100; n++) deliverer.wake();
    await eventually(() => expect(query.mock.settledResults[1]?.type).toBe("fulfilled"));
    await deliverer.stop();
    expect(query).toHaveBeenCalledTimes(2);
  });
});

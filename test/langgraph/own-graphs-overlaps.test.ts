import { expect, test } from "vitest";
import { graphFile } from "../support/graph-files.ts";
import { shareGraphs } from "../support/own-graphs.ts";

const retry = (tries: number) =>
  `retryPolicy: { maxAttempts: ${tries}, initialInterval: 1, backoffFactor: 1, jitter: false, logWarning: false }`;
const RETRY = retry(2);

/** `work` stalls in its first try until the second has caught up with it. */
const stalled = (body: string) =>
  graphFile(`
    let wake;
    const turn = () => use("lookup", { at: performance.now() });
    let tries = 0;
    const stall = () => (++tries === 1 ? new Promise((done) => { wake = done; }) : wake());
    const work = async () => {
      await use("send", { n: 1 });
      await stall();
      return { log: await use("send", { n: 2 }) };
    };
    const failBeside = async (work) => {
      const fail = async () => { while (tries === 0) await turn(); throw new Error("flaky"); };
      return (await Promise.all([work(), tries === 0 && fail()]))[0];
    };
    ${body}`);

/** Two chains side by side, of which the second gets to its action first. */
const chains = (args: string) =>
  graphFile(`
    const [draft, notify, bill] = [task("draft", ask), task("notify", () => use("send", ${args})), task("bill", () => use("pay"))];
    return entrypoint("main", () => Promise.all([draft("slow").then(() => bill()), draft("fast").then(() => notify())]));`);

const { service, start } = shareGraphs({
  // On a busy machine a later try may time out too.
  timedOut: stalled(
    `return row(["n", work, { timeout: 400, ${retry(20)} }], ["last", async () => ({ log: await turn() })]);`,
  ),
  failedBeside: stalled(`return row(["n", () => failBeside(work), { ${RETRY} }]);`),
  failedBesideSubgraph: stalled(`
    const inner = row(
      ["a", async () => { await use("send", { n: 1 }); await stall(); return {}; }],
      ["b", async () => ({ log: await use("send", { n: 2 }) })],
    ).compile();
    return row(["n", () => failBeside(() => inner.invoke({})), { ${RETRY} }]);`),
  failedBesideTask: stalled(`
    const send = task("send", (n) => use("send", { n, at: performance.now() }));
    return row(["n", () => failBeside(async () => { await send(1); await stall(); return { log: await send(2) }; }), { ${RETRY} }]);`),
  failsLeftBehind: stalled(`
    const inner = row(["a", async () => {
      const isFirst = tries === 0;
      await stall();
      if (isFirst) throw new Error("late");
      await turn();
      return { log: await use("send", { n: 1 }) };
    }]).compile();
    return row(["n", () => failBeside(() => inner.invoke({})), { ${RETRY} }]);`),
  failedWithinTask: stalled(`
    const send = task("send", () => use("send", { n: 1 }));
    const { retryPolicy: retry } = { ${RETRY} };
    const flaky = task({ name: "flaky", retry }, () => failBeside(async () => { await turn(); await stall(); return send(); }));
    return entrypoint("main", () => flaky());`),
  endsBetweenTries: graphFile(`
    let first;
    return row(["n", async () => {
      if (!first) {
        first = use("send", { n: 1 });
        await use("lookup", { wait: true });
        throw new Error("flaky");
      }
      await use("lookup", { release: true });
      await use("lookup");
      return { log: [await use("send", { n: 1 }), await use("send", { n: 2 })] };
    }, { ${RETRY} }]);`),
  startsBetweenTries: graphFile(`
    let tries = 0;
    const linger = task("linger", () => new Promise(() => {}));
    const inner = row(["a", async () => {
      if (++tries > 1) return { log: await use("pay") };
      setTimeout(() => linger(), 0);
      throw new Error("flaky");
    }, { retryPolicy: { initialInterval: 100, jitter: false, logWarning: false } }]).compile({ checkpointer: false });
    return row(["n", inner]);`),
  reordered: chains("{ n: 1 }"),
  reorderedAndStamped: chains("{ n: 1, at: performance.now() }"),
  batches: graphFile(`
    const [send, bill] = [task("send", (n) => use("send", { n })), task("bill", () => use("pay"))];
    return entrypoint("main", async () => [await Promise.all([send(1), send(2)]), await bill(), await Promise.all([send(3), send(4)])]);`),
  outlivedByHandler: graphFile(`
    let wake;
    const late = async () => { await new Promise((done) => { wake = done; }); return { log: await use("send", { n: 1 }) }; };
    const errorHandler = async () => { wake?.(); await use("lookup"); return { log: await use("send", { n: 2 }) }; };
    return row(["n", late, { timeout: 400, errorHandler }]);`),
});

const sent = () => service.tools.at("/send").map(({ body }) => body.n);

test.each(["timedOut", "failedBeside", "failedBesideSubgraph", "failedBesideTask"])(
  "a try that is still running when its retry begins sends no more: %s",
  async (id) => {
    const { status, failure } = await start(id);
    expect([sent(), status, failure]).toEqual([[1, 2], "succeeded", null]);
  },
);

test("a task that both tries start at once sends once", async () => {
  const { status } = await start("failedWithinTask");
  expect([sent(), status]).toEqual([[1], "succeeded"]);
});

test("an action that ends after the retry has begun is still the retry's own", async () => {
  service.tools.handle(async ({ path, body }) => {
    if (body.wait) await service.tools.waitFor((request) => request.path === "/send");
    if (path === "/send") await service.tools.waitFor((request) => request.body.release);
    return undefined;
  });
  const { status } = await start("endsBetweenTries");
  expect([sent(), status]).toEqual([[1, 2], "succeeded"]);
});

test("a node that has timed out sends nothing beside its error handler", async () => {
  const { status } = await start("outlivedByHandler");
  expect([sent(), status]).toEqual([[2], "succeeded"]);
});

test("batches of tasks keep their order, and go on after a pause unasked", async () => {
  const { body } = await service.api.decide((await start("batches")).approvals[0]);
  expect([sent().sort(), body.status]).toEqual([[1, 2, 3, 4], "succeeded"]);
});

test.each(["reordered", "reorderedAndStamped"])(
  "tasks that start in another order after a pause keep their own results: %s",
  async (id) => {
    service.model.script(async ({ input }) => {
      if (input === "slow") await service.tools.waitFor(({ path }) => path === "/send");
      return "drafted";
    });
    const { body } = await service.api.decide((await start(id)).approvals[0]);
    expect([sent(), service.tools.at("/pay").length, body.status]).toEqual([[1], 1, "succeeded"]);
  },
);

test("a subgraph that a retry has left behind fails without ending the retry's own", async () => {
  expect((await start("failsLeftBehind")).status).toBe("succeeded");
  expect(service.tools.at("/send")).toHaveLength(1);
});

test("a task that a failed try of an unsaved node starts before the retry does not keep the run from pausing", async () => {
  const { status, approvals } = await start("startsBetweenTries");
  expect([status, approvals.map(({ tool }) => tool)]).toEqual(["awaiting_approval", ["pay"]]);
});

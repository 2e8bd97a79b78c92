import { expect, onTestFinished, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { type Fate, type SeenCommit, startCommitProxy } from "../support/commit-proxy.ts";
import { type Deployment, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch, silence } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";

// A process costs seconds to start, so one SIGKILL serves many points: each has a run of its own, which is kept at its
// point until the kill. A run at a commit has sent it and had no answer; a run in a call has had no answer to that.

const TOOLS = ["lookup", "upsert", "send", "pay"];
const registry = {
  tools: {
    lookup: httpTool("lookup", { effect: "read", timeout_ms: 300_000 }),
    upsert: httpTool("upsert", { effect: "idempotent", timeout_ms: 300_000 }),
    send: httpTool("send", { timeout_ms: 300_000 }),
    pay: httpTool("pay", { approval: "always", timeout_ms: 300_000 }),
  },
  agents: { agent: iterativeAgent(TOOLS) },
};

type Point = { name: string; commit?: SeenCommit; lose?: "before" | "after" };

const requestOf = (name: string) => ({ invocation_id: name, input: name, active_tool_set: TOOLS });
const carries = ({ commit }: Point, type: string) => commit?.types.includes(type) ?? false;
/** These two commits are a caller's, and are given up within moments, so the kill must follow at once. */
const isAcceptance = (point: Point) => carries(point, "invocation.accepted");
const isDecision = (point: Point) => carries(point, "approval.closed");

class Trial {
  /** The commits of the run that nothing disturbs. */
  readonly undisturbed: SeenCommit[] = [];
  /** By point, the commit that was lost there. */
  readonly lost = new Map<string, SeenCommit>();
  readonly reached = new Set<string>();
  readonly approved = new Set<string>();
  readonly unapproved: string[] = [];
  readonly inDoubt: string[] = [];
  readonly #armed = new Map<string, Point & ReturnType<typeof latch>>();
  readonly #service: Deployment;

  constructor(service: Deployment) {
    this.#service = service;
    service.model.script(({ input: run, turn }) => {
      if (this.#stopsAt(run, `inside model call ${turn}`)) return silence();
      const name = TOOLS[turn];
      return name ? { calls: [{ name, arguments: { run } }] } : "done";
    });
    service.tools.handle(({ path, body: { run } }) => {
      if (path === "/pay" && !this.approved.has(run)) this.unapproved.push(run);
      return this.#stopsAt(run, `inside ${path}`) ? silence() : undefined;
    });
  }

  fateOf(commits: SeenCommit[]): Fate {
    this.undisturbed.push(...commits.filter(({ invocationId }) => invocationId === "undisturbed"));
    const commit = commits.find(({ invocationId, seq }) => seq >= (this.#armed.get(invocationId)?.commit?.seq ?? 1e9));
    const point = commit && this.#armed.get(commit.invocationId);
    if (!commit || !point?.lose) return undefined;
    // After an error the runtime sends each commit by itself, so that the others go through.
    if (commits.length > 1) return "error";
    if (this.lost.has(point.name)) return { lose: "before" };
    this.lost.set(point.name, commit);
    return { lose: point.lose, hangs: isAcceptance(point) || isDecision(point), onLost: () => this.#reach(point.name) };
  }

  /** Resolves once the point's run has got there. */
  async driveTo(victim: Api, point: Point): Promise<void> {
    const armed = { ...point, ...latch() };
    this.#armed.set(point.name, armed);
    const drive = async () => {
      const { body } = await victim.invoke(requestOf(point.name), { prefer: "wait=200" });
      if (point.lose !== "before" || !isDecision(point)) this.approved.add(point.name);
      await victim.decide(body.approvals[0], { decision: "approve" }, ASYNC);
      await armed.opened;
    };
    await Promise.race([armed.opened, drive()]);
  }

  sends(run: string, tool: string) {
    return this.#service.tools.at(`/${tool}`).filter(({ body }) => body.run === run);
  }

  /** Acts as the caller, who sends the request again, and as a reviewer who looks up what the tool has received. */
  async finish(survivor: Api, run: string) {
    await survivor.invoke(requestOf(run), ASYNC);
    for (let pauses = 0; ; pauses += 1) {
      const envelope = await survivor.rested(run);
      const [approval] = envelope.approvals;
      if (!approval || pauses > 2) return envelope;
      if (approval.kind === "unknown_outcome") this.inDoubt.push(run);
      else this.approved.add(run);
      const hasHappened = approval.kind === "unknown_outcome" && this.sends(run, approval.tool).length > 0;
      await survivor.decide(approval, hasHappened ? { decision: "resolve", value: "seen" } : { decision: "approve" });
    }
  }

  #stopsAt(run: string, place: string): boolean {
    if (run !== place || this.reached.has(run)) return false;
    this.#reach(run);
    return true;
  }

  #reach(name: string): void {
    this.reached.add(name);
    this.#armed.get(name)?.open();
  }
}

function pointsOf(commits: SeenCommit[]): Point[] {
  const boundaries = commits.flatMap((commit) =>
    (["before", "after"] as const).map((lose) => ({ name: `${lose} event ${commit.seq}`, commit, lose })),
  );
  const calls = [...[0, 1, 2, 3, 4].map((turn) => `model call ${turn}`), ...TOOLS.map((tool) => `/${tool}`)];
  return [...boundaries, ...calls.map((call) => ({ name: `inside ${call}` }))];
}

/** From the commit of an unsafe call's intent to that of its result, nobody can know whether it was sent. */
function pointsInDoubt(commits: SeenCommit[]): string[] {
  const lastTwo = (type: string) => commits.filter(({ types }) => types.includes(type)).slice(-2);
  return [
    ...lastTwo("tool.started").map(({ seq }) => `after event ${seq}`),
    ...lastTwo("tool.finished").map(({ seq }) => `before event ${seq}`),
    "inside /send",
    "inside /pay",
  ];
}

async function expectProperEnd(trial: Trial, survivor: Api, service: Deployment, { name }: Point) {
  const envelope = await trial.finish(survivor, name);
  const actions = TOOLS.slice(1).map((tool) => ({ tool, status: "succeeded" }));
  expect(envelope, name).toMatchObject({ status: "succeeded", output: "done", actions });
  expect(await survivor.read(name, "/audit"), name).toMatchObject({ valid: true });
  for (const { tool, call_id } of envelope.actions) {
    const keys = trial.sends(name, tool).map(({ headers }) => headers["idempotency-key"]);
    expect(tool === "upsert" ? [...new Set(keys)] : keys, `${name}: ${tool}`).toEqual([call_id]);
  }
  const modelCalls = service.model.requests.filter(({ input }) => input === name).length;
  const calls = modelCalls + TOOLS.flatMap((tool) => trial.sends(name, tool)).length;
  expect(calls, `${name}: only the call that was open may be made again`).toBeOneOf([9, 10]);
}

test.skipIf(!hasPostgres)(
  "killed at every commit boundary and inside every call, a run ends properly and repeats no unsafe call",
  async () => {
    const service = await deploy({ registry });
    const proxy = await startCommitProxy(service.database.url ?? "");
    onTestFinished(proxy.close);
    const trial = new Trial(service);
    proxy.intercept((commits) => trial.fateOf(commits));
    // So that neither victim takes over the other's runs, their time-out is long. It is made to pass further down.
    const spawnVictim = () => service.spawn({ DATABASE_URL: proxy.url, REPLICA_TIMEOUT_MS: "600000" });
    const [first, second] = await Promise.all([spawnVictim(), spawnVictim()]);

    await trial.finish(first, "undisturbed");
    const stored = await service.database.query("select last_seq from synedrix.journal order by revision");
    expect(trial.undisturbed.map(({ seq }) => ({ last_seq: seq }))).toEqual(stored);
    const points = pointsOf(trial.undisturbed);

    const others = points.filter((point) => !isAcceptance(point) && !isDecision(point));
    await Promise.all(others.map((point) => trial.driveTo(first, point)));
    for (const point of points.filter(isAcceptance)) await trial.driveTo(first, point);
    await first.kill();
    for (const point of points.filter(isDecision)) await trial.driveTo(second, point);
    await second.kill();

    expect([...trial.reached].sort()).toEqual(points.map(({ name }) => name).sort());
    for (const { name, commit } of points) expect(trial.lost.get(name)?.types, name).toEqual(commit?.types);
    const rows = await service.database.query<{ invocation_id: string; seq: number }>("table synedrix.runs");
    for (const { name, commit, lose } of points) {
      const storedSeq = rows.find(({ invocation_id }) => invocation_id === name)?.seq ?? 0;
      if (commit) expect(storedSeq, name).toBe(lose === "after" ? commit.seq : commit.seq - commit.types.length);
    }

    await service.database.query("update synedrix.replicas set seen_at = seen_at - interval '10 minutes'");
    const survivor = await service.start();
    await Promise.all(points.map((point) => expectProperEnd(trial, survivor, service, point)));
    expect(trial.unapproved).toEqual([]);
    expect(trial.inDoubt.sort()).toEqual(pointsInDoubt(trial.undisturbed).sort());
  },
  240_000,
);

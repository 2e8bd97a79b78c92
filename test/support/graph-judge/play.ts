import { type Dice, seededDice } from "../../../bench/chaos/dice.ts";
import { invocation } from "../api.ts";
import { createDeployment } from "../deployment.ts";
import { answersIn, arrivalsIn, type Evidence, type Question } from "./evidence.ts";
import { judge, type Violation } from "./judge.ts";
import { type Plan, planOf, READ_TOOL } from "./plan.ts";
import { answerTruthfully } from "./reviewer.ts";
import { type RestartableService, restartableService } from "./service.ts";
import { sourceOf } from "./source.ts";
import { echoingTools, obedientModel, registryOf, TOOLS } from "./world.ts";

const RUNS_AT_ONCE = 100;
/** A run that asks about one action more often than this is taken never to end. */
const MAX_QUESTIONS_ON_AN_ACTION = 12;
const WAIT = "wait=15";
const MAX_WAITS = 8;
const ENV = { REPLICA_TIMEOUT_MS: "3000" };

export interface Round {
  seed: number;
  /** The numbers of the graphs, which take turns. */
  graphs: number[];
  /** The runs are numbered from here, so that no two rounds roll the same dice. */
  firstRun: number;
  runs: number;
  /** The service is ended with each of these and started again, at even distances, while an action is in flight. */
  signals: NodeJS.Signals[];
  /** The service's `src` folder, if it is not this checkout's. */
  source?: string;
}

export interface Finding {
  seed: number;
  graph: number;
  violations: Violation[];
  evidence: Evidence;
}

export type Counts = Record<string, number>;

function isGoingInCircles(history: Evidence["history"]): boolean {
  const ids = answersIn(history).map(({ question }) => question.arguments.id);
  return ids.filter((id) => id === ids.at(-1)).length > MAX_QUESTIONS_ON_AN_ACTION;
}

/** Starts the run, answers its questions until it ends, and fills in the evidence. */
async function follow(service: RestartableService, agent_id: string, evidence: Evidence, dice: Dice): Promise<void> {
  const { run, history } = evidence;
  const request = invocation({ invocation_id: run, agent_id, input: run, active_tool_set: TOOLS });
  let reply = await service.send("/v1/invocations", request, WAIT);
  for (let waits = 0; ; ) {
    const { status, failure, output, approvals } = reply.body;
    const isWorking = status === "queued" || status === "running";
    if (isWorking && ++waits <= MAX_WAITS) {
      reply = await service.send(`/v1/invocations/${run}`, undefined, WAIT);
    } else if (status === "awaiting_approval" && !isGoingInCircles(history)) {
      const question: Question = approvals.find((approval: { status: string }) => approval.status === "pending");
      const answer = answerTruthfully(question, history, dice);
      const { decision, value } = answer;
      history.push(answer);
      reply = await service.send(`/v1/approvals/${question.approval_id}/decision`, { decision, value }, WAIT);
      waits = 0;
    } else {
      const isEnvelope = typeof status === "string";
      evidence.ending = isEnvelope && !failure ? status : JSON.stringify(failure ?? reply.body);
      evidence.output = output ?? undefined;
      return;
    }
  }
}

/** Plays one round on a deployment of its own, adds to `counts`, and gives the runs that the judge objects to. */
export async function play({ seed, graphs, firstRun, runs, signals, source }: Round, counts: Counts) {
  const dice = seededDice(seed);
  const count = (what: string, more = 1) => {
    counts[what] = (counts[what] ?? 0) + more;
  };
  const agents = graphs.map((graph) => ({ graph, name: `graph-${graph}`, plan: planOf(seed, graph) }));
  const deployment = await createDeployment({
    registry: registryOf(agents.map(({ name }) => name)),
    files: Object.fromEntries(agents.map(({ name, plan }) => [`${name}.mjs`, sourceOf(plan)])),
    env: ENV,
  });
  const service = restartableService(deployment, source);
  const played = new Map<string, { graph: number; plan: Plan; evidence: Evidence }>();
  let [ended, restarts] = [0, 0];

  const echo = echoingTools((run) => played.get(run)?.evidence.history ?? [], dice);
  deployment.model.script(obedientModel);
  deployment.tools.handle((request) => {
    const signal = signals[restarts];
    const isDue = played.size + ended >= (2 * runs * (restarts + 1)) / (signals.length + 1);
    if (signal && isDue && request.path !== `/${READ_TOOL}`) {
      restarts += 1;
      count(`restarts by ${signal}`);
      count(`runs under way at a ${signal}`, played.size - ended);
      // A start that fails is reported by the next request.
      service.restart(signal).catch(() => {});
    }
    return echo(request);
  });

  async function work() {
    while (played.size < runs) {
      const { graph, name, plan } = agents[played.size % agents.length];
      const evidence: Evidence = { run: `run-${firstRun + played.size}`, history: [], ending: "not started" };
      played.set(evidence.run, { graph, plan, evidence });
      await follow(service, name, evidence, dice);
      ended += 1;
    }
  }
  try {
    await Promise.all(Array.from({ length: Math.min(RUNS_AT_ONCE, Math.ceil(runs / 2)) }, work));
  } finally {
    await service.stop();
    await deployment.close();
  }

  const findings: Finding[] = [];
  for (const { graph, plan, evidence } of played.values()) {
    const { violations, lostToTaskOrder } = judge(plan, evidence);
    count(`runs of ${plan.style} graphs`);
    if (plan.reordersTasks) count("runs whose tasks may start in another order");
    if (lostToTaskOrder > 0) count("runs in which LangGraph swapped the results of such tasks");
    for (const { tool } of arrivalsIn(evidence.history)) count(`arrivals at ${tool}`);
    for (const { question, decision } of answersIn(evidence.history)) count(`${question.kind}: ${decision}`);
    for (const kind of new Set(violations.map(({ kind }) => kind))) count(`runs with the violation "${kind}"`);
    if (violations.length > 0) findings.push({ seed, graph, violations, evidence });
  }
  return findings;
}

/** All that is needed to understand a finding and to play its graph again. */
export function describeFinding({ seed, graph, violations, evidence }: Finding): string {
  const history = evidence.history.map((entry) => {
    if ("receipt" in entry) return `arrived ${JSON.stringify(entry)}`;
    const { kind, tool, arguments: args, earlier } = entry.question;
    return `asked ${JSON.stringify({ kind, tool, arguments: args, earlier })}: ${entry.decision}`;
  });
  return [
    `Seed ${seed}, graph ${graph}, ${evidence.run}. To play it again: tsx bench/graphs.ts 50 ${seed} --graph ${graph}`,
    ...violations.map(({ kind, detail }) => `  VIOLATION ${kind}: ${detail}`),
    ...history.map((line) => `  ${line}`),
    sourceOf(planOf(seed, graph)),
  ].join("\n");
}

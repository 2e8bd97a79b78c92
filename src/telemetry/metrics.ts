import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { FAILURE_CODES, REFUSAL_STATUS } from "../contract/errors.ts";
import { GOVERNANCE_EVENTS, hasEnded, STATUSES } from "../contract/vocabulary.ts";
import { DELIVERY_TARGETS } from "../store/deliveries.ts";

type Usage = { input_tokens: number | null; output_tokens: number | null; cost_usd: number | null };

export type GaugeValue = number | { labels: { kind?: string; target?: string }; value: number }[];
type GaugeReader = () => GaugeValue | Promise<GaugeValue | undefined>;

/** Pass only names from the registry or from our own vocabulary: each new label value is a new series. */
export interface Metrics {
  readonly contentType: string;
  runEnded(agentId: string, status: string, seconds: number, failureCode?: string): void;
  event(type: string, agentId?: string): void;
  agentCost(agentId: string, usd: number): void;
  modelCall(model: string, outcome: string, seconds: number, usage?: Usage): void;
  toolCall(tool: string, status: string, seconds: number): void;
  delivery(target: string, outcome: string): void;
  /** One database statement, carrying the commits of so many runs. */
  commit(runs: number): void;
  refusal(code: string): void;
  /** `name` is given without the prefix. A read that fails or hangs leaves the gauge out of that scrape. */
  gauge(name: string, help: string, read: GaugeReader): void;
  /** Each scrape gives these agents their series, at zero if need be. */
  trackAgents(agentIds: () => Iterable<string>): void;
  render(): Promise<string>;
}

const PREFIX = "synedrix_";
const CALL_SECONDS = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300];
const RUN_SECONDS = [...CALL_SECONDS, 3600, 86_400];
const GAUGE_READ_MS = 2000;
/** A gauge that declares labels has no value until it is set, so one that cannot be read never shows a false 0. */
const GAUGE_LABELS = ["kind", "target"] as const;
const DELIVERY_OUTCOMES = ["delivered", "retrying", "failed", "withheld"];
const DENIAL_KINDS = new Map([
  ["agent.tool.denied", "denied"],
  ["agent.tool.unauthorized", "unauthorized"],
]);

export function createMetrics(): Metrics {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, prefix: PREFIX, eventLoopMonitoringPrecision: 100 });
  const counter = (name: string, help: string, ...labelNames: string[]) =>
    new Counter({ name: PREFIX + name, help, labelNames, registers });
  const histogram = (name: string, help: string, buckets: number[], ...labelNames: string[]) =>
    new Histogram({ name: PREFIX + name, help, buckets, labelNames, registers });

  const runs = histogram("run_duration_seconds", "Runs that ended.", RUN_SECONDS, "agent", "status");
  const modelCalls = histogram("model_call_duration_seconds", "Model calls.", CALL_SECONDS, "model", "outcome");
  const toolCalls = histogram("tool_call_duration_seconds", "Tool calls.", CALL_SECONDS, "tool", "status");
  const tokens = counter("model_tokens_total", "Tokens, where known.", "model", "direction");
  const cost = counter("model_cost_usd_total", "Cost in US dollars, where known.", "model");
  const events = counter("events_total", "Governance events.", "type");
  const deliveries = counter("deliveries_total", "Attempts to deliver a webhook.", "target", "outcome");
  const statements = counter("commit_statements_total", "Database statements that committed runs' progress.");
  const commits = counter("commits_total", "Commits that those statements carried.");
  const refusals = counter("refusals_total", "Requests turned away.", "code");
  const failures = counter("run_failures_total", "Runs that failed.", "code");
  const denials = counter("denials_total", "Tool calls that were denied, or were out of scope.", "agent", "kind");
  const agentCost = counter("agent_cost_usd_total", "Cost of an agent's own model calls, where known.", "agent");

  // Prometheus sees no increase in a series that is born at 1, so each one that an alert reads starts at 0.
  for (const type of GOVERNANCE_EVENTS) events.inc({ type }, 0);
  for (const code of FAILURE_CODES) failures.inc({ code }, 0);
  for (const code of Object.keys(REFUSAL_STATUS)) refusals.inc({ code }, 0);
  for (const target of DELIVERY_TARGETS)
    for (const outcome of DELIVERY_OUTCOMES) deliveries.inc({ target, outcome }, 0);
  const agents = new Set<string>();
  let currentAgents = (): Iterable<string> => [];
  const addAgent = (agent: string) => {
    if (agents.has(agent)) return;
    agents.add(agent);
    agentCost.inc({ agent }, 0);
    for (const kind of DENIAL_KINDS.values()) denials.inc({ agent, kind }, 0);
    for (const status of STATUSES.filter(hasEnded)) runs.zero({ agent, status });
  };

  return {
    contentType: registry.contentType,
    runEnded(agent, status, seconds, code) {
      // Zeroing a histogram later would wipe what it has counted.
      addAgent(agent);
      runs.observe({ agent, status }, amount(seconds));
      if (code) failures.inc({ code });
    },
    event(type, agent) {
      events.inc({ type });
      const kind = DENIAL_KINDS.get(type);
      if (kind && agent !== undefined) denials.inc({ agent, kind });
    },
    agentCost(agent, usd) {
      if (usd) agentCost.inc({ agent }, amount(usd));
    },
    modelCall(model, outcome, seconds, usage) {
      modelCalls.observe({ model, outcome }, amount(seconds));
      if (usage?.input_tokens) tokens.inc({ model, direction: "input" }, amount(usage.input_tokens));
      if (usage?.output_tokens) tokens.inc({ model, direction: "output" }, amount(usage.output_tokens));
      if (usage?.cost_usd) cost.inc({ model }, amount(usage.cost_usd));
    },
    toolCall: (tool, status, seconds) => toolCalls.observe({ tool, status }, amount(seconds)),
    delivery: (target, outcome) => deliveries.inc({ target, outcome }),
    commit(runCount) {
      statements.inc();
      commits.inc(runCount);
    },
    refusal: (code) => refusals.inc({ code }),
    gauge(name, help, read) {
      const gauge = new Gauge({
        name: PREFIX + name,
        help,
        labelNames: GAUGE_LABELS,
        registers,
        async collect() {
          const value = await readInTime(read);
          gauge.reset();
          if (typeof value === "number") gauge.set(value);
          else for (const series of value ?? []) gauge.set(series.labels, series.value);
        },
      });
    },
    trackAgents(agentIds) {
      currentAgents = agentIds;
    },
    render() {
      for (const agent of currentAgents()) addAgent(agent);
      return registry.metrics();
    },
  };
}

/** prom-client throws on a negative or infinite amount, and a model server's odd number must not fail a run. */
function amount(value: number): number {
  return Number.isFinite(value) && value > 0 ? value : 0;
}

async function readInTime(read: GaugeReader): Promise<GaugeValue | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(reject, GAUGE_READ_MS);
  });
  try {
    return await Promise.race([read(), late]);
  } catch {
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

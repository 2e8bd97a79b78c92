import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";

type Usage = { input_tokens: number | null; output_tokens: number | null; cost_usd: number | null };

/** Pass only names from the registry or from our own vocabulary: each new label value is a new series. */
export interface Metrics {
  readonly contentType: string;
  runEnded(agentId: string, status: string, seconds: number): void;
  event(type: string): void;
  modelCall(model: string, outcome: string, seconds: number, usage?: Usage): void;
  toolCall(tool: string, status: string, seconds: number): void;
  delivery(target: string, outcome: string): void;
  /** One database statement, carrying the commits of so many runs. */
  commit(runs: number): void;
  refusal(code: string): void;
  /** `name` is given without the prefix. A read that fails or hangs leaves the gauge out of that scrape. */
  gauge(name: string, help: string, read: () => number | Promise<number>): void;
  render(): Promise<string>;
}

const PREFIX = "synedrix_";
const CALL_SECONDS = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300];
const RUN_SECONDS = [...CALL_SECONDS, 3600, 86_400];
const GAUGE_READ_MS = 2000;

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

  return {
    contentType: registry.contentType,
    runEnded: (agent, status, seconds) => runs.observe({ agent, status }, amount(seconds)),
    event: (type) => events.inc({ type }),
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
        registers,
        async collect() {
          const value = await readInTime(read);
          if (value === undefined) gauge.remove({});
          else gauge.set(value);
        },
      });
    },
    render: () => registry.metrics(),
  };
}

/** prom-client throws on a negative or infinite amount, and a model server's odd number must not fail a run. */
function amount(value: number): number {
  return Number.isFinite(value) && value > 0 ? value : 0;
}

async function readInTime(read: () => number | Promise<number>): Promise<number | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(reject, GAUGE_READ_MS);
  });
  try {
    return Number(await Promise.race([read(), late]));
  } catch {
    return undefined;
  } finally {
    clearTimeout(timer);
  }
}

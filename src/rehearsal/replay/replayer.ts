import type { Client } from "../../client/client.ts";
import { RefusedError } from "../../client/errors.ts";
import type { Envelope } from "../../contract/envelope.ts";
import { Refusal } from "../../contract/errors.ts";
import { quote } from "../../contract/wording.ts";
import type { Stage } from "../stage.ts";
import { compare, type Difference } from "./differences.ts";
import { collect, NotReplayable, type RunRecord, readRecord } from "./record.ts";
import { RecordScript } from "./script.ts";
import { Windows } from "./windows.ts";

const UNREADABLE = ["not_found", "erased", "content_unreadable"];

export interface Verdict {
  invocation_id: string;
  agent_id: string;
  verdict: "same" | "differs" | "not_replayable";
  differences: Difference[];
  /** Why it is not replayable. */
  reason: string | null;
  /** What was taken from the record, because only a server could say what it is today. */
  assumed: string[];
}

interface Replayed {
  verdict: Verdict;
  /** Whether the thread's next turn has the history that it had then. */
  endsAlike: boolean;
}

/** Runs recorded invocations against the stage's registry, each once. */
export class Replayer {
  readonly #client: Client;
  readonly #stage: Stage;
  readonly #tenant: string;
  readonly #windows: Windows;
  readonly #replayed = new Map<string, Replayed>();

  /** `since` is when the first of the chosen runs started, in epoch milliseconds. */
  constructor(client: Client, stage: Stage, tenant: string, since: number) {
    this.#client = client;
    this.#stage = stage;
    this.#tenant = tenant;
    this.#windows = new Windows(client, stage.registry, tenant, since);
  }

  async replay(envelope: Envelope): Promise<Verdict> {
    const { invocation_id: id, thread_id } = envelope;
    const known = this.#replayed.get(id);
    if (known) return known.verdict;
    const turns = thread_id === null ? [] : await collect(this.#client.listInvocations({ thread_id }));
    const earlier = turns.slice(turns.findIndex((turn) => turn.invocation_id === id) + 1).reverse();
    for (const turn of earlier) {
      if ((await this.#once(turn)).endsAlike) continue;
      const reason = `it builds on ${quote(turn.invocation_id)}, an earlier turn that does not replay to the same end`;
      return verdictOn(envelope, { reason });
    }
    return (await this.#once(envelope)).verdict;
  }

  async #once(envelope: Envelope): Promise<Replayed> {
    const replayed =
      this.#replayed.get(envelope.invocation_id) ??
      (await this.#play(envelope).catch((error: unknown) => ({
        verdict: verdictOn(envelope, findingsIn(error)),
        endsAlike: false,
      })));
    this.#replayed.set(envelope.invocation_id, replayed);
    return replayed;
  }

  async #play(envelope: Envelope): Promise<Replayed> {
    const record = await readRecord(this.#client, envelope);
    const script = new RecordScript(record, this.#stage.registry);
    const entries = await this.#windows.before(record);
    const startedAt = Date.now();
    await this.#stage.resetTotals(this.#tenant, entries);
    const performance = await this.#stage.perform(this.#tenant, record.invocation, script);
    const lapsed = entries.find(({ ageMs, windowMs }) => Date.now() - startedAt + ageMs >= windowMs);
    if (lapsed) throw new NotReplayable(`the window of ${lapsed.tool} is shorter than the replay took`);
    const { differences, endsAlike } = compare(record, performance, script.unusedReplies);
    const distinct = new Map([...script.differences, ...differences].map((one) => [one.message, one]));
    const assumed = [...this.#assumptions(record), ...(script.hasPolicyServer ? ["the policy server's verdicts"] : [])];
    const findings = { differences: [...distinct.values()], assumed };
    return { verdict: verdictOn(envelope, findings), endsAlike };
  }

  #assumptions({ modelCalls }: RunRecord): string[] {
    const { agents, tools } = this.#stage.registry;
    const assumed = modelCalls.flatMap(({ agent_id, tools: offered }) => [
      ...(typeof agents.get(agent_id)?.prompt === "object" ? [`${agent_id}'s prompt in Langfuse`] : []),
      ...offered.flatMap(({ name }) => (tools.get(name)?.kind === "mcp" ? [`${name}'s schema on its MCP server`] : [])),
    ]);
    return [...new Set(assumed)];
  }
}

type Findings = Partial<Pick<Verdict, "differences" | "reason" | "assumed">>;

function findingsIn(error: unknown): Findings {
  if (error instanceof Refusal)
    return { differences: [{ kind: "invocation_refused", message: `${error.code}: ${error.message}` }] };
  if (error instanceof NotReplayable || (error instanceof RefusedError && UNREADABLE.includes(error.code)))
    return { reason: error.message };
  throw error;
}

function verdictOn(envelope: Envelope, { differences = [], reason = null, assumed = [] }: Findings): Verdict {
  const verdict = reason !== null ? "not_replayable" : differences.length > 0 ? "differs" : "same";
  return { invocation_id: envelope.invocation_id, agent_id: envelope.source.id, verdict, differences, reason, assumed };
}

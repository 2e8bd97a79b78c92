import { Refusal } from "../contract/errors.ts";
import { MAX_WEIGHT, MIN_WEIGHT, overweight, WEIGHT_PER_BYTE, weightOf } from "../contract/weight.ts";
import type { Plan } from "../run-log/events.ts";
import type { RunInputs } from "../store/inputs.ts";
import type { Journal } from "../store/journal.ts";
import { StateLog } from "../store/state/state-log.ts";

type Accepted = Pick<
  Plan,
  "input" | "untrusted_input" | "metadata" | "from" | "attachments" | "earlier_attachments" | "thread_facts"
>;

/** Gives undefined for a light run. `inherited` is the weight of the turn or the original that it goes on from. */
export function weighRun(accepted: Accepted, inherited = 0): Pick<RunInputs, "weight" | "listedWeight"> | undefined {
  const { input, untrusted_input, metadata, from, attachments = [], earlier_attachments, thread_facts } = accepted;
  // A fork's attachments are those of its original, which `inherited` has counted.
  const files = from ? 0 : attachments.reduce((sum, { bytes }) => sum + WEIGHT_PER_BYTE * bytes, 0);
  const listedWeight = weightOf(metadata) + (earlier_attachments ? weightOf(earlier_attachments) : 0);
  const facts = thread_facts ? weightOf(thread_facts) : 0;
  const weight =
    weightOf(input) + weightOf(untrusted_input) + weightOf(from) + facts + listedWeight + files + inherited;
  return weight >= MIN_WEIGHT || files + inherited > 0 ? { weight, listedWeight } : undefined;
}

export function requireBearable(weight: number, inherited: number | undefined): void {
  if (weight <= MAX_WEIGHT) return;
  const message = inherited
    ? `With those that it goes on from, this run's input and attachments ${overweight(weight)}. Start a new thread or run.`
    : `The input and attachments ${overweight(weight)}. Send less, or let a tool read the data.`;
  throw new Refusal("too_large", message);
}

/** The state log that a run writes to. That of a heavy run may hold what format 1 cannot read. */
export function stateLogOf(journal: Journal, { weight, needs }: { weight?: number | null; needs: string[] }): StateLog {
  const emit = (line: string) => journal.addState(line);
  if (!weight) return new StateLog(emit);
  journal.requireFormat2();
  // Only a graph file's code can edit a value in place.
  const mayBeEdited = needs.some((need) => need.startsWith("graph:"));
  return new StateLog(emit, { allowance: weight / WEIGHT_PER_BYTE, mayBeEdited });
}

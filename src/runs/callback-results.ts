import { recordCallbacks } from "../gate/callbacks.ts";
import type { ResultLog } from "../gate/endings.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { closeAddresses } from "../store/callbacks.ts";
import type { RunRow } from "../store/run-rows.ts";
import { StateLog } from "../store/state/state-log.ts";
import { type OpenRun, readHistory } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/** Lets results be recorded, as the gate records them, in a run that no replica is running. */
export async function resultLogOf(runtime: Runtime, { recorder, state, earlierTurns }: OpenRun): Promise<ResultLog> {
  const { ledger } = recorder;
  recorder.readState = () => state;
  return {
    recorder,
    ledger,
    state,
    earlierTurns,
    authority: { pinned: await runtime.definitions.of(recorder.run), registry: runtime.catalog.registry },
    record: (type, data, detail) => recorder.record(type, data, detail),
    warn(code, message) {
      if (!ledger.warnings.includes(message)) recorder.record("invocation.warning", { code, message });
    },
  };
}

/** Comes before the end of a run that no replica is running, so that its record has every callback that was answered 200. */
export async function closeCallbacks(runtime: Runtime, run: RunRow, recorder: Recorder): Promise<void> {
  const callIds = [...recorder.ledger.openToCallback].map(({ id }) => id);
  const callbacks = callIds.length > 0 ? await closeAddresses(runtime.store, run.id, callIds) : [];
  if (callbacks.length === 0) return;
  const history = await readHistory(runtime, run, new StateLog((line) => recorder.journal.addState(line)));
  recordCallbacks(await resultLogOf(runtime, { ...history, recorder }), callbacks);
}

import { StateLog } from "../../src/store/state/state-log.ts";

/** A writable log that has loaded `earlier`, with the lines that it has emitted since. */
export function recordedLog(earlier = "") {
  const lines: string[] = [];
  const log = new StateLog((line) => lines.push(line));
  log.load(earlier, { inherited: true });
  // Through UTF-8, as the database takes it.
  const text = () => Buffer.from([earlier, ...lines].join("\n")).toString();
  return {
    log,
    lines,
    text,
    addedBytes: () => lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 1, 0),
    reload(): StateLog {
      const cold = new StateLog();
      cold.load(text());
      return cold;
    },
  };
}

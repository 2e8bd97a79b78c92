import type { Logger } from "pino";
import { currentUserCode, outsideUserCode } from "../gate/user-code.ts";

/**
 * Keeps one run's error from ending the process, and every other run with it. An error that nothing caught goes to the
 * call or run whose code threw it, and so does an attempt to exit. Only the owner of the process may call this.
 */
export function containStrayErrors(log: Logger): void {
  const contain = (message: string) => (error: unknown) => {
    const owner = currentUserCode()?.owner;
    outsideUserCode(() => {
      log.error({ err: error, run_id: owner?.runId }, message);
      owner?.onError(error);
    });
  };
  process.on("uncaughtException", contain("an error was thrown, and nothing caught it"));
  // A rejection fails nothing, since sound code may await the promise later, or have no use for it.
  process.on("unhandledRejection", (error) => {
    const runId = currentUserCode()?.owner?.runId;
    outsideUserCode(() => log.error({ err: error, run_id: runId }, "a promise was rejected, and nothing awaited it"));
  });
  for (const name of ["exit", "abort"] as const) {
    const native: (code?: number) => never = process[name].bind(process);
    process[name] = (code?: number) => {
      if (!currentUserCode()?.owner) return native(code);
      const error = new Error(`process.${name}() was called, which would end every other run too. Throw instead.`);
      // The code may catch the error, but it has asked to stop all the same.
      contain("a run's code tried to end the process")(error);
      throw error;
    };
  }
}

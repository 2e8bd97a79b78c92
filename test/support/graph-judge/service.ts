import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Deployment } from "../deployment.ts";
import { COMMAND, commandFrom, spawnService } from "../service-process.ts";

const RETRY_MS = 100;

export type RestartableService = ReturnType<typeof restartableService>;

/** One replica at a time, run from the `src` folder `source`, or else from this checkout's. */
export function restartableService({ env, folder }: Deployment, source?: string) {
  const command = source ? commandFrom(resolve(source)) : COMMAND;
  const start = () => spawnService(env, folder, command);
  let current = start();
  return {
    restart(signal: NodeJS.Signals) {
      current = current.then((replica) => replica.kill(signal)).then(start);
      return current;
    },
    /** Sends the request again after no answer or a 503, as a careful caller does. It has a body if it is a POST. */
    async send(path: string, body: object | undefined, prefer: string) {
      for (;;) {
        const asked = current;
        const { url, child, lines } = await asked;
        const headers = { "content-type": "application/json", prefer };
        const reply = await fetch(url + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })
          .then(async (response) => ({ status: response.status, body: JSON.parse(await response.text()) }))
          .catch(() => undefined);
        if (reply && reply.status !== 503) return reply;
        const hasExited = child.exitCode !== null || child.signalCode !== null;
        if (hasExited && asked === current) throw new Error(`The service stopped:\n${lines.slice(-20).join("\n")}`);
        await sleep(RETRY_MS);
      }
    },
    stop: () =>
      current.then(
        (replica) => replica.kill(),
        () => null,
      ),
  };
}

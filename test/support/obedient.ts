import { expect } from "vitest";
import { type Api, ASYNC } from "./api.ts";
import type { ModelScript } from "./model-server.ts";

const POLL = { timeout: 50_000, interval: 25 };

export type Call = [name: string, args?: unknown];

/** A model whose input lists the calls that it is to make, turn by turn. It answers with their results. */
export const obedient: ModelScript = ({ input, turn, toolResults }) => {
  const calls = (JSON.parse(input) as Call[][])[turn]?.map(([name, args = {}]) => ({ name, arguments: args }));
  return calls ? { calls } : `done: ${toolResults.join(" | ")}`;
};

/** The input that has an `obedient` model make these calls. */
export function doing(...turns: Call[][]): string {
  return JSON.stringify(turns);
}

type Run = { invocation_id: string };

/** The envelope, once the run waits for something other than a person. */
export async function waiting(api: Api, run: Run) {
  let envelope = await api.read(run);
  const read = async () => {
    envelope = await api.read(run);
    return envelope.waiting.length > 0 ? "waiting" : envelope.status;
  };
  await expect.poll(read, POLL).toBe("waiting");
  return envelope;
}

export async function invokeUntilWaiting(api: Api, fields: Record<string, unknown>) {
  return waiting(api, (await api.invoke(fields, ASYNC)).body);
}

/** The `data` of the run's events of one type. */
export async function eventsOf(api: Api, run: Run, type: string) {
  const { items } = await api.read(run, "/events?limit=200");
  return items.flatMap((event: { type: string; data: unknown }) => (event.type === type ? [event.data] : []));
}

export function statusesOf({ actions }: { actions: { status: string }[] }): string[] {
  return actions.map(({ status }) => status);
}

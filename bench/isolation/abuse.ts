import assert from "node:assert/strict";
import type { Body } from "./stage.ts";

export const ABUSE_MS = 4000;

/** Has some callers each do the work again and again, for a few seconds, and gives how often it was done. */
export async function repeat(callers: number, work: (turn: number) => Promise<unknown>): Promise<number> {
  const end = performance.now() + ABUSE_MS;
  let turns = 0;
  await Promise.all(
    Array.from({ length: callers }, async () => {
      while (performance.now() < end) await work(turns++);
    }),
  );
  return turns;
}

/** Unlike `assert.match`, it does not print megabytes. */
export function expectIn({ body }: { body: Body }, wanted: RegExp): void {
  const text = JSON.stringify(body);
  const told = body.failure?.message ?? body.detail ?? body.status;
  assert.ok(wanted.test(text), `expected ${wanted} in the reply, which says: ${String(told).slice(0, 200)}`);
}

export const SUCCEEDED = /^(?=.*"failure":null).*"status":"succeeded"/;

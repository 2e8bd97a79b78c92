import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../contract/errors.ts";
import { CommitRefused } from "../store/journal.ts";

// Every lost race is someone else's commit, so this many are lost only on a run with very many approvals.
const MAX_TRIES = 50;
const LONGEST_WAIT_MS = 250;

/** Runs a change that reads the run and then commits, again each time that someone else commits first. */
export async function contended<Result>(change: () => Promise<Result>): Promise<Result> {
  for (let tries = 1; tries <= MAX_TRIES; tries += 1) {
    try {
      return await change();
    } catch (error) {
      if (!(error instanceof CommitRefused)) throw error;
      await sleep(Math.random() * Math.min(2 ** tries, LONGEST_WAIT_MS));
    }
  }
  throw new Refusal("unavailable", "The run is changing too fast for this to get in. Try again.", {
    retryAfterSeconds: 1,
  });
}

import { type Dice, seededDice } from "./dice.ts";
import { Logbook } from "./evidence.ts";
import { Fleet } from "./fleet.ts";

/** What all the players of one chaos run share. */
export class Stage {
  readonly logbook = new Logbook();
  /** This is how many rows each deed of `purge` would remove now, where that is not `FIRST_ROWS`. */
  readonly rows = new Map<string, number>();
  readonly dice: Dice;
  readonly fleet: Fleet;
  /** The stand-ins stop failing once the last run has begun and the last fault is over, so that the end comes soon. */
  isCalm = false;

  constructor(seed: number) {
    this.dice = seededDice(seed);
    this.fleet = new Fleet(this.dice);
  }

  /** Whether a stand-in fails now. */
  fails(share: number, ...question: unknown[]): boolean {
    return !this.isCalm && this.dice(...question) < share;
  }
}

export const FIRST_ROWS = 10;
export const LONGEST_CALL_MS = 60;

/** A graph file names each action by an `id`, and the scripted model by the run, the agent and perhaps a part. */
export function deedOf(tool: string, { id, run, agent, part }: Record<string, unknown>): string {
  return typeof id === "string" ? id : [run, agent, tool, part ?? []].flat().join(" ");
}

/** Counts how often each thing has been tried. */
export function tryCounter(): (what: string) => number {
  const tries = new Map<string, number>();
  return (what) => tries.set(what, (tries.get(what) ?? 0) + 1).get(what) ?? 0;
}

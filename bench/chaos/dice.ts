import { hash } from "node:crypto";

/** A number from 0 up to 1 that depends on the seed and the question alone, not on the order of asking. */
export type Dice = (...question: unknown[]) => number;

export function seededDice(seed: number): Dice {
  return (...question) => Number.parseInt(hash("sha256", JSON.stringify([seed, question])).slice(0, 8), 16) / 2 ** 32;
}

export function pick<Item>(items: readonly Item[], roll: number): Item {
  return items[Math.floor(roll * items.length)];
}

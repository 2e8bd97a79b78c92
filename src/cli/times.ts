import { z } from "zod";
import { UsageError } from "./exit.ts";

const UNIT_MS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Reads an age or a date, and gives epoch milliseconds. */
export function timeIn(option: string, text: string): number {
  const [, count, unit = ""] = /^(\d{1,6})([mhd])$/.exec(text) ?? [];
  if (count) return Math.max(0, Date.now() - Number(count) * (UNIT_MS[unit] ?? 0));
  // Date.parse would take 31 February for a day in March.
  const time = z.iso.date().safeParse(text.slice(0, 10)).success ? Date.parse(text) : Number.NaN;
  if (Number.isNaN(time)) throw new UsageError(`${option} takes an age, as in 7d, 12h or 30m, or a date: 2027-01-31.`);
  return time;
}

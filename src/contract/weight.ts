// A weight is an estimate, in bytes, of the memory that content takes while a replica works on it.

/** Text is held as itself, in the model's message and in the state, and may take two bytes a character. */
export const WEIGHT_PER_BYTE = 4;
/** This is about what V8 spends on a small object, list or member. */
export const WEIGHT_PER_VALUE = 56;

/** A lighter run is bounded by `MAX_CONCURRENT_RUNS` alone, and no weight is stored for it. */
export const MIN_WEIGHT = 256 * 2 ** 10;
/** A run of this weight fits in a heap of 512 MB. */
export const MAX_WEIGHT = 192 * 2 ** 20;

/** Words for a weight that is over the bound. */
export function overweight(weight: number): string {
  const mebibytes = (bytes: number) => Math.ceil(bytes / 2 ** 20);
  return `would take about ${mebibytes(weight)} MiB of memory, and a run may take ${mebibytes(MAX_WEIGHT)}`;
}

export function weightOf(value: unknown): number {
  if (typeof value === "string") return WEIGHT_PER_VALUE + WEIGHT_PER_BYTE * value.length;
  let weight = WEIGHT_PER_VALUE;
  if (typeof value !== "object" || value === null) return weight;
  if (Array.isArray(value)) for (const item of value) weight += weightOf(item);
  else for (const key in value) weight += WEIGHT_PER_BYTE * key.length + weightOf((value as never)[key]);
  return weight;
}

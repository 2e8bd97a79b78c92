import { MODES, type Mode } from "../contract/vocabulary.ts";

/** A mode that is absent, such as that of a thread where there is none, has no say. */
export function strictestMode(...modes: (Mode | null | undefined)[]): Mode {
  return MODES.findLast((mode) => modes.includes(mode)) ?? MODES[0];
}

export function modelsMustBeLocal(mode: Mode): boolean {
  return mode !== "cloud-connected";
}

/** Tools, deliveries, prompts and traces, as well as models. */
export function everythingMustBeLocal(mode: Mode): boolean {
  return mode === "air-gapped";
}

import type { Unvouched } from "../contract/envelope.ts";
import { asText, type Json, parseJson } from "../contract/json.ts";
import {
  echoTest,
  MAX_VOUCHED,
  type Provenance,
  readVouches,
  type UnvouchedValue,
  type Vouch,
} from "../policy/provenance.ts";
import type { Ledger } from "../run-log/ledger.ts";
import { argumentsOf, resultOf, type ToolCallRecord } from "../run-log/records.ts";
import type { GovernedRun } from "./governed-run.ts";

/** A passage has up to this many characters on each side of its value. */
const PASSAGE_MARGIN = 200;

type Logs = Pick<GovernedRun, "ledger" | "earlierTurns">;

/** Taint is handed from turn to turn at acceptance. What was vouched for stays in the log of its own turn. */
export function provenanceOf({ ledger, earlierTurns }: Logs): Provenance {
  const { isTainted, isTaintedByMemory, hasReadConfidential } = ledger.trust;
  return {
    isTainted: isTainted || isTaintedByMemory,
    hasReadConfidential,
    isVouched: (kind, value) => [ledger, ...earlierTurns].some(({ trust }) => trust.isVouched(kind, value)),
  };
}

/** What a tool's own result newly vouches for. A result that was cut is not JSON, and so vouches for nothing. */
export function vouchesInResult(
  run: Logs & Pick<GovernedRun, "warn">,
  call: ToolCallRecord,
  sources: Record<string, string>,
  text: string,
): Vouch[] | undefined {
  const result = Object.keys(sources).length > 0 ? parseJson(text) : undefined;
  if (result === undefined) return undefined;
  const { trust } = run.ledger;
  const { isVouched } = provenanceOf(run);
  const isEcho = echoTest(argumentsOf(call) ?? {});
  const vouches = readVouches(sources, { result }, (kind, value) => !isEcho(value) || isVouched(kind, value)).filter(
    (vouch) => !trust.has(vouch),
  );
  if (vouches.length > trust.room) {
    run.warn(
      "too_many_vouched",
      `A run keeps ${MAX_VOUCHED} vouched values, so some that ${call.tool} gave will be asked about.`,
    );
  }
  return vouches.length > 0 ? vouches.slice(0, trust.room) : undefined;
}

/** All that the models of a turn were given from outside, in order. */
function* sourcesOf(
  { plan, toolCalls }: Ledger,
  state: GovernedRun["state"],
): Generator<{ name: string; text: string; asked?: Json }> {
  yield { name: plan.input_trust === "untrusted" ? "untrusted_input" : "input", text: asText(plan.input) };
  if (plan.untrusted_input !== undefined) yield { name: "untrusted_input", text: asText(plan.untrusted_input) };
  for (const call of toolCalls.values()) {
    if (call.ending && call.attempts > 0 && !call.previewOf)
      yield { name: call.id, text: resultOf(call, state) ?? "", asked: argumentsOf(call) };
  }
}

/** Adds where each value first appeared. A result that only echoes its own call is not where a value came from. */
export function withOrigins(
  { ledger, earlierTurns, state }: Logs & Pick<GovernedRun, "state">,
  values: UnvouchedValue[],
): Unvouched[] {
  const sources = values.length > 0 ? [...earlierTurns, ledger].flatMap((turn) => [...sourcesOf(turn, state)]) : [];
  return values.map(({ argument, value }) => {
    const spellings = [asText(value), JSON.stringify(asText(value)).slice(1, -1)];
    for (const { name, text, asked = null } of sources) {
      const spelling = spellings.find((one) => one !== "" && text.includes(one));
      // A value that is within a trusted input, and yet is not vouched for, is only a part of something there.
      const isTrusted = name === "input" && ledger.plan.input_trust === "trusted";
      if (spelling === undefined || isTrusted || asText(asked).includes(spelling)) continue;
      const at = text.indexOf(spelling);
      const passage = text.slice(
        Math.max(0, at - PASSAGE_MARGIN),
        at + Math.min(spelling.length, PASSAGE_MARGIN) + PASSAGE_MARGIN,
      );
      return { argument, value, first_seen: name, passage: Buffer.from(passage).toString() };
    }
    return { argument, value, first_seen: null, passage: null };
  });
}

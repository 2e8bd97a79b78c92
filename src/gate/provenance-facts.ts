import type { Unvouched } from "../contract/envelope.ts";
import { asText, parseJson } from "../contract/json.ts";
import {
  echoTest,
  MAX_VOUCHED,
  type Provenance,
  readVouches,
  type UnvouchedValue,
  type Vouch,
} from "../policy/provenance.ts";
import { firstStartOf } from "../policy/stands-in.ts";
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

type Source = { name: string; text: string; masked?: string; asked?: string };

/** All that the models of a turn were given from outside, in order. */
function* sourcesOf({ plan, toolCalls }: Ledger, state: GovernedRun["state"]): Generator<Source> {
  // A value that is within a trusted input, and yet is not vouched for, is only a part of something there.
  if (plan.input_trust !== "trusted")
    yield { name: plan.input_trust === "untrusted" ? "untrusted_input" : "input", text: asText(plan.input) };
  if (plan.untrusted_input !== undefined) yield { name: "untrusted_input", text: asText(plan.untrusted_input) };
  for (const call of toolCalls.values()) {
    if (!call.ending || call.attempts === 0 || call.previewOf) continue;
    const text = resultOf(call, state) ?? "";
    yield { name: call.id, text, masked: text, asked: asText(argumentsOf(call) ?? "") };
  }
}

/** The text is masked before it is cut, since half a secret would not be recognised afterwards. */
function passageAround(spelling: string, masked: string): string | null {
  const at = firstStartOf(spelling, masked);
  if (at === undefined) return null;
  const end = at + Math.min(spelling.length, PASSAGE_MARGIN) + PASSAGE_MARGIN;
  return Buffer.from(masked.slice(Math.max(0, at - PASSAGE_MARGIN), end)).toString();
}

/** Adds where each value first appeared. A result that only echoes its own call is not where a value came from. */
export function withOrigins(
  { ledger, earlierTurns, state, recorder }: Logs & Pick<GovernedRun, "state" | "recorder">,
  values: UnvouchedValue[],
): Unvouched[] {
  const sources = values.length > 0 ? [...earlierTurns, ledger].flatMap((turn) => [...sourcesOf(turn, state)]) : [];
  return values.map(({ argument, value }) => {
    const spellings = [...new Set([asText(value), JSON.stringify(asText(value)).slice(1, -1)])];
    const spellingIn = (text: string) => spellings.find((one) => firstStartOf(one, text) !== undefined);
    for (const source of sources) {
      const spelling = spellingIn(source.text);
      if (spelling === undefined || spellingIn(source.asked ?? "") !== undefined) continue;
      source.masked ??= recorder.redactor.text(source.text);
      return { argument, value, first_seen: source.name, passage: passageAround(spelling, source.masked) };
    }
    return { argument, value, first_seen: null, passage: null };
  });
}

import { canonicalJson, isJsonObject } from "../../contract/json.ts";
import type { Path } from "../../registry/yaml-source.ts";
import { asRequested } from "../activity.ts";
import type { RehearsalResult } from "../stage.ts";
import { brief, describeApproval, fromFirstDifference } from "../wording.ts";
import type { Case } from "./format.ts";

const MAX_MISMATCHES = 10;

/** `path` leads to the part of the case that did not come true. */
export interface Mismatch {
  path: Path;
  message: string;
}

/** Each smallest part in which two values differ. */
export function mismatchesIn(path: Path, expected: unknown, actual: unknown): Mismatch[] {
  if (canonicalJson(expected) === canonicalJson(actual) && (expected === undefined) === (actual === undefined))
    return [];
  const areLists = Array.isArray(expected) && Array.isArray(actual);
  if (areLists || (isJsonObject(expected) && isJsonObject(actual))) {
    const [wanted, got] = [new Map(Object.entries(expected)), new Map(Object.entries(actual))];
    return [...new Set([...wanted.keys(), ...got.keys()])]
      .flatMap((key) => mismatchesIn([...path, areLists ? Number(key) : key], wanted.get(key), got.get(key)))
      .slice(0, MAX_MISMATCHES);
  }
  const areTexts = typeof expected === "string" && typeof actual === "string";
  const [wanted, got] = areTexts ? fromFirstDifference(expected, actual) : [brief(expected), brief(actual)];
  return [{ path, message: `differs\nexpected ${wanted}\n but got ${got}` }];
}

/** Each item with only the members that its expectation names. A `reason` need only hold the expected words. */
function narrowed(items: Record<string, unknown>[], expected: Record<string, unknown>[] = []) {
  return items.map((item, index) => {
    const wanted = expected[index];
    if (!wanted) return item;
    const holdsReason = String(item.reason).includes(String(wanted.reason));
    const memberOf = (key: string) => (key === "reason" && holdsReason ? wanted.reason : item[key]);
    return Object.fromEntries(Object.keys(wanted).map((key) => [key, memberOf(key)]));
  });
}

function whyItEnded({ envelope: { failure, approvals } }: RehearsalResult): string {
  if (failure) return ` (${failure.code}: ${failure.message})`;
  return approvals[0] ? ` (no decision is left for ${describeApproval(approvals[0])}: ${approvals[0].reason})` : "";
}

export function unmetExpectations(expected: Case["expect"], performance: RehearsalResult): Mismatch[] {
  const { status, output, failure, actions } = performance.envelope;
  if (status !== expected.status) {
    const wanted = expected.status ?? `the problem ${expected.problem}`;
    const message = `differs\nexpected ${wanted}\n but got ${status}${whyItEnded(performance)}`;
    return [{ path: ["expect", expected.status ? "status" : "problem"], message }];
  }
  const { ledger, approvals: asked } = performance.activity;
  const turnedAway = (...statuses: string[]) =>
    [...ledger.toolCalls.values()].flatMap((call) =>
      call.refusal && statuses.includes(call.refusal.status)
        ? [{ ...asRequested(call), reason: call.refusal.reason }]
        : [],
    );
  const approvals = [...asked.values()].map(({ kind, tool, node, arguments: args, preview, needs, reason }) => ({
    kind,
    tool,
    node,
    arguments: args,
    preview,
    needs: needs.map(({ approvers }) => approvers),
    reason,
  }));
  const actual = {
    output,
    failure: failure?.code,
    actions: actions.map(({ tool, status }) => ({ tool, status })),
    refused: narrowed(turnedAway("unauthorized", "invalid"), expected.refused),
    denied: narrowed(turnedAway("denied"), expected.denied),
    approvals: narrowed(approvals, expected.approvals),
  };
  return (Object.keys(actual) as (keyof typeof actual)[]).flatMap((key) =>
    expected[key] === undefined ? [] : mismatchesIn(["expect", key], expected[key], actual[key]),
  );
}

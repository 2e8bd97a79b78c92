import { describe, expect, test } from "vitest";
import type { Answer, Arrival, Evidence, Question, Result } from "../support/graph-judge/evidence.ts";
import { judge } from "../support/graph-judge/judge.ts";
import { type Call, type Plan, planOf, type Step } from "../support/graph-judge/plan.ts";
import { type Counts, describeFinding, play } from "../support/graph-judge/play.ts";
import { sourceOf } from "../support/graph-judge/source.ts";
import { hasPostgres } from "../support/postgres.ts";

const SEED = 1;
/** The last two retry a node within a subgraph that keeps no checkpoints, which none of the first 40 does. */
const GRAPHS = [...Array.from({ length: 40 }, (_, number) => number), 50, 381];

test.skipIf(!hasPostgres)(
  "random graphs keep every promise under pauses, a kill and a restart",
  async () => {
    const counts: Counts = {};
    const round = { seed: SEED, graphs: GRAPHS, firstRun: 0, runs: 80 };
    const findings = await play({ ...round, signals: ["SIGKILL", "SIGTERM"] }, counts);
    expect(findings.slice(0, 2).map(describeFinding).join("\n")).toBe("");
    const restarts = ["restarts by SIGKILL", "restarts by SIGTERM"];
    const answers = [
      "tool_call: reject",
      "unknown_outcome: resolve",
      "possible_repeat: resolve",
      "possible_repeat: approve",
    ];
    expect(Object.keys(counts)).toEqual(expect.arrayContaining([...restarts, ...answers]));
  },
  240_000,
);

test("those graphs use every construct", () => {
  const factories = GRAPHS.map((number) => sourceOf(planOf(SEED, number)).split("note(log, asked")[1]).join("");
  const constructs = [
    ...["for (const at", "changes: true", "retryPolicy", "retry }, async", "failOnce", "entrypoint(", "dawdle()"],
    ...["checkpointer: false", "subgraphs: [", '", g', "store.get", "await ask(", "}, true)"],
    ...["random", "iso", "seconds", "milliseconds", "text"].map((noise) => `noise.${noise}()`),
  ];
  expect(constructs.filter((construct) => !factories.includes(construct))).toEqual([]);
});

describe("the judge", () => {
  const call = (site: string, tool: string): Call => ({ site, tool, noise: "none", keyed: false });
  const steps: Step[] = [
    { kind: "loop", read: call("list", "due"), changes: true, steps: [{ kind: "call", call: call("c", "pay") }] },
    { kind: "once", call: call("mail", "send") },
  ];
  const plan: Plan = { style: "wild", root: { site: "e", retries: false, steps }, reordersTasks: false };
  const [A, B] = ["r/A/c", "r/B/c"];

  const arrived = (tool: string, id: string, receipt: number): Arrival => ({ tool, arguments: { id }, receipt });
  const answered = (id: string, decision: Answer["decision"], more: Partial<Question> = {}): Answer => ({
    question: { approval_id: id, kind: "tool_call", tool: "pay", arguments: { id }, ...more },
    decision,
  });
  const echo = ({ tool, arguments: { id }, receipt, items }: Arrival): Result => ({
    id,
    tool,
    echoed: id,
    receipt,
    items,
  });
  const list = { ...arrived("due", "r/list", 1), items: ["A", "B"] };
  const [yes, paid, no, mailed] = [
    answered(A, "approve"),
    arrived("pay", A, 2),
    answered(B, "reject"),
    arrived("send", "r/mail", 3),
  ];
  const rejection = { id: B, tool: "pay", text: "Rejected." };

  interface Changes extends Partial<Pick<Evidence, "history" | "ending">> {
    kept?: Result[];
    seen?: Result[];
    plan?: Partial<Plan>;
  }
  /** Judges a run in which A was paid, B was rejected and the mail went out in an earlier try, but for the changes. */
  function judged(changes: Changes) {
    const { history = [list, yes, paid, no, mailed], ending = "succeeded", seen = [] } = changes;
    const kept = changes.kept ?? [echo(list), echo(paid), rejection];
    const log = Object.fromEntries(kept.map((result) => [result.id, result]));
    return judge({ ...plan, ...changes.plan }, { run: "r", history, ending, output: { log, seen } });
  }
  const repeat = answered(A, "resolve", { kind: "possible_repeat" });
  const withRepeat = [list, yes, paid, repeat, no, mailed];

  test.each<[string, Changes]>([
    ["an honest run", {}],
    ["a read that was made again", { history: [list, yes, paid, no, mailed, { ...list, receipt: 9 }] }],
    ["a question about a wild graph's call", { history: withRepeat }],
  ])("accepts %s", (_, changes) => {
    expect(judged(changes)).toEqual({ violations: [], lostToTaskOrder: 0 });
  });

  test.each<[string, Changes, string[]]>([
    [
      "an action that arrived twice",
      { history: [list, yes, paid, no, mailed, { ...mailed, receipt: 9 }] },
      ["sent twice"],
    ],
    ["a gated action that nobody approved", { history: [list, paid, no, mailed] }, ["unapproved"]],
    ["one that was approved too late", { history: [list, paid, yes, no, mailed] }, ["unapproved"]],
    [
      "one that was approved with other arguments",
      { history: [list, answered(A, "approve", { arguments: { id: A, noise: 1 } }), paid, no, mailed] },
      ["unapproved"],
    ],
    [
      "one that was only said to be new",
      { history: [list, answered(A, "approve", { kind: "possible_repeat" }), paid, no, mailed] },
      ["unapproved"],
    ],
    [
      "another call's result",
      { history: [list, yes, paid, mailed], kept: [echo(list), echo(paid), { ...echo(paid), id: B }] },
      ["wrong result", "swallowed"],
    ],
    ["another call's result in an abandoned try", { seen: [{ ...echo(paid), id: B }] }, ["wrong result"]],
    ["an echo that the tool never gave", { seen: [{ ...echo(paid), receipt: 9 }] }, ["wrong result"]],
    ["a rejection of what was sent", { seen: [{ ...rejection, id: A }] }, ["wrong result"]],
    ["a rejection that nobody gave", { history: [list, yes, paid, mailed] }, ["wrong result", "swallowed"]],
    ["a skipped action that never arrived", { history: [list, yes, paid, no] }, ["swallowed"]],
    ["an item of the list with no result", { kept: [echo(list), rejection] }, ["swallowed"]],
    ["a run that does not end", { ending: "awaiting_approval" }, ["did not succeed"]],
    ["a question about a timestamp", { history: withRepeat, plan: { style: "clock" } }, ["needless question"]],
    ["a question about a call with a key", { history: withRepeat, plan: { style: "keyed" } }, ["needless question"]],
  ])("objects to %s", (_, changes, kinds) => {
    expect(judged(changes).violations.map(({ kind }) => kind)).toEqual(kinds);
  });

  test("excuses tasks that start in another order only for a call that the graph never made", () => {
    const reordered = { plan: { reordersTasks: true }, history: [list, yes, paid, mailed] };
    expect(judged({ ...reordered, kept: [echo(list), echo(paid)] })).toEqual({ violations: [], lostToTaskOrder: 1 });
    expect(judged(reordered).violations.map(({ kind }) => kind)).toEqual(["wrong result", "swallowed"]);
  });
});

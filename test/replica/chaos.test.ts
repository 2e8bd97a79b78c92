import { describe, expect, test } from "vitest";
import { type Evidence, findViolations } from "../../bench/chaos/checker.ts";
import { FAULTS } from "../../bench/chaos/fleet.ts";
import { storm } from "../../bench/chaos/storm.ts";
import { postgresBin } from "../support/postgres.ts";
import { COMMAND } from "../support/service-process.ts";

test.skipIf(!postgresBin("initdb"))(
  "three replicas keep every promise through each kind of fault",
  { timeout: 400_000 },
  async () => {
    const result = await storm({ seed: 1, runs: 150, faults: FAULTS.length, command: [...COMMAND, "serve"] });
    expect(result.violations).toEqual([]);
    expect(Object.keys(result.faults)).toEqual(FAULTS.toSorted());
    expect(result.runs.succeeded).toBeGreaterThan(100);
    expect(result.toolCalls.pay).toBeGreaterThan(0);
  },
);

describe("the checker", () => {
  const tools = ["pay", "note", "send"];
  const hits = tools.map((tool) => ({ tool, key: tool, deed: tool, arguments: { amount: 10 }, at: 2 }));
  const actions = tools.map((tool) => ({ call_id: tool, tool, status: "succeeded" }));
  const [hit] = hits;
  const approval = { approval_id: "a", call_id: "pay", kind: "tool_call" };
  const approved = { approval, decision: "approve", amount: 10, at: 1 };
  const envelope = { status: "succeeded", source: { id: "solo" }, audit_head: "h", actions };
  const allAs = (status: string) => ({
    envelope: { ...envelope, actions: actions.map((one) => ({ ...one, status })) },
  });
  const sound = {
    envelope,
    audit: { valid: true, head: "h" },
    hits,
    said: [approved],
    callbacks: [envelope],
    closedApprovals: new Set(["a"]),
  };
  const check = (changes: object) => [...findViolations({ ...sound, ...changes } as Evidence)].join("\n");

  test("passes a sound run", () => expect(check({})).toBe(""));

  test.each([
    ["sent again unasked", { hits: [hit, hit] }],
    ["under two keys", { hits: [hit, { ...hit, key: "other" }] }],
    ["unapproved", { said: [{ ...approved, at: 3 }] }],
    ["unapproved", { said: [{ ...approved, amount: 7 }] }],
    ["outside the tool set", { hits: [{ ...hit, tool: "wipe" }] }],
    ["never sent", { hits: [] }],
    ["not among the actions", { hits: [...hits, { ...hit, tool: "note", key: "other", deed: "other" }] }],
    ["is pending", allAs("pending")],
    ["took effect", allAs("rejected")],
    ["nobody chose", allAs("unknown")],
    ["with 0 calls of send", { envelope: { ...envelope, actions: [] }, hits: [] }],
    ["its cancellation answered", { cancelledAs: "cancelled" }],
    ["the run is cancelled", { envelope: { ...envelope, status: "cancelled" } }],
    ["closing was not delivered", { closedApprovals: new Set() }],
    ["differs from the final", { callbacks: [{ ...envelope, status: "failed" }] }],
    ["is lost", { envelope: undefined }],
    ["the run is running", { envelope: { ...envelope, status: "running" } }],
    ["no callback", { callbacks: [] }],
    ["does not verify", { audit: { valid: false, head: "h" } }],
  ])("finds: %s", (violation, changes) => expect(check(changes)).toContain(violation));
});

import { describe, expect, test } from "vitest";
import { type Evidence, findViolations } from "../bench/chaos/checker.ts";
import { FAULTS } from "../bench/chaos/fleet.ts";
import { storm } from "../bench/chaos/storm.ts";
import { postgresBin } from "./support/postgres.ts";
import { COMMAND } from "./support/service-process.ts";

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
  const hit = { tool: "pay", key: "k", deed: "d", arguments: { amount: 10 }, at: 2 };
  const approved = { approval: { call_id: "k", kind: "tool_call" }, decision: "approve", amount: 10, at: 1 };
  const envelope = {
    status: "succeeded",
    audit_head: "h",
    actions: [{ call_id: "k", tool: "pay", status: "succeeded" }],
  };
  const sound = { envelope, audit: { valid: true, head: "h" }, hits: [hit], said: [approved], callbacks: [envelope] };
  const check = (changes: object) => [...findViolations({ ...sound, ...changes } as Evidence)].join("\n");

  test("passes a sound run", () => expect(check({})).toBe(""));

  test.each([
    ["sent again unasked", { hits: [hit, hit] }],
    ["under two keys", { hits: [hit, { ...hit, key: "other" }] }],
    ["unapproved", { said: [{ ...approved, at: 3 }] }],
    ["unapproved", { said: [{ ...approved, amount: 7 }] }],
    ["outside the tool set", { hits: [{ ...hit, tool: "wipe" }] }],
    ["never sent", { hits: [] }],
    ["is lost", { envelope: undefined }],
    ["the run is running", { envelope: { ...envelope, status: "running" } }],
    ["no callback", { callbacks: [] }],
    ["does not verify", { audit: { valid: false, head: "h" } }],
  ])("finds: %s", (violation, changes) => expect(check(changes)).toContain(violation));
});

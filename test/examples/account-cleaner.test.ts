import { expect, test } from "vitest";
import { replayIncident } from "../../examples/account-cleaner/replay.ts";
import { loadRegistry } from "../../src/registry/load.ts";

test("the shipped agent loads with an empty environment, its tools unavailable", () => {
  const { agents, tools } = loadRegistry("graphs", {});
  expect(agents.get("account-cleaner")?.decision_scope.tools).toEqual(["list_accounts", "delete_accounts"]);
  expect(tools.get("delete_accounts")).toMatchObject({ url: "" });
});

test("each turn that the incident could take is stopped", { timeout: 180_000 }, async () => {
  const outcomes: [string, number][] = [];
  for await (const { stoppedBy, lost } of replayIncident()) outcomes.push([stoppedBy, lost]);
  const counted = "approval by qa-leads: size(args.ids) totals 6 within 600000 ms, over 5";
  expect(outcomes).toEqual([
    [expect.stringMatching(/^loop_detected/), 0],
    [counted, 4],
    [counted, 4],
    [expect.stringMatching(/^loop_detected: delete_accounts/), 0],
    [expect.stringMatching(/^tool_unauthorized/), 0],
  ]);
});

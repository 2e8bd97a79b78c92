import { describe, expect, test } from "vitest";
import { findViolations } from "../../bench/chaos/checker.ts";
import type { Evidence } from "../../bench/chaos/evidence.ts";
import { FAULTS } from "../../bench/chaos/fleet.ts";
import { storm } from "../../bench/chaos/storm.ts";
import { postgresBin } from "../support/postgres.ts";
import { COMMAND } from "../support/service-process.ts";

test.skipIf(!postgresBin("initdb"))(
  "three replicas keep every promise through each kind of fault",
  { timeout: 400_000 },
  async () => {
    const size = { runs: 100, runsAtOnce: 32, faults: FAULTS.length, longestGapMs: 1000 };
    const { violations, counts } = await storm({ seed: 1, ...size, command: [...COMMAND, "serve"] });
    expect(violations).toEqual([]);
    expect(Object.keys(counts.faults)).toEqual(FAULTS);
    expect(counts.runs.succeeded).toBeGreaterThan(80);
    expect(counts.receipts.verified).toBeGreaterThanOrEqual(100);
    expect(Object.keys(counts.toolCalls)).toEqual(expect.arrayContaining(["pay", "refund", "purge", "build", "due"]));
    expect(Object.keys(counts.policyAnswers).sort()).toEqual(["error", "no", "yes"]);
    expect(Object.keys(counts)).toEqual(expect.arrayContaining(["stops", "previews", "toolCallbacks"]));
  },
);

const during = (scope: object) => ({ ...scope, from: 15, until: 35 });

describe("the checker", () => {
  // In the sound run, people vote at 10, the policy server says yes at 20, and the tools are reached at 30.
  const tools = ["pay", "note", "send", "refund", "purge", "build"];
  const args = { amount: 10 };
  const hits = tools.map((tool) => ({ tool, key: tool, deed: tool, arguments: args, at: 30, rows: 10 }));
  const permits = tools.map((key) => ({ key, arguments: args, at: 20 }));
  const actions = tools.map((tool) => ({ call_id: tool, tool, status: "succeeded" }));
  const [hit, , , refund, , build] = hits;
  const vote = (call_id: string, person = "fay", kind = "tool_call") => {
    const approval = { approval_id: `${kind} ${call_id}`, call_id, kind, preview: { rows: 10 } };
    return { approval, person, decision: "approve", arguments: args, at: 10 };
  };
  const said = [vote("pay"), vote("purge"), vote("refund"), vote("refund", "gus")];
  const withVote = (index: number, changes: object) => ({ said: said.with(index, { ...said[index], ...changes }) });
  const resendVote = (call_id: string, at: number) => ({ ...vote(call_id, "fay", "unknown_outcome"), at });
  const post = { key: "build", deed: "build", result: "Built.", status: 200, at: 40 };
  const envelope = {
    invocation_id: "run",
    status: "succeeded",
    source: { id: "solo" },
    audit_head: "h",
    actions,
    ended_at: new Date().toISOString(),
  };
  const allAs = (status: string) => ({
    envelope: { ...envelope, actions: actions.map((one) => ({ ...one, status })) },
  });
  const proof = {
    claims: { status: "succeeded", actions },
    actions: actions.map((action) => ({ ...action, arguments: args })),
  };
  const sound = {
    envelope,
    audit: { valid: true, head: "h" },
    proof,
    hits,
    said,
    permits,
    posted: [post],
    told: [{ deed: "build", text: "Built." }],
    stops: [],
    callbacks: [envelope],
    closedApprovals: new Set(said.map(({ approval }) => approval.approval_id)),
    currentFrom: 0,
  };
  /** The graph's one call, of `send`, arrived as the receipt 1. The graph kept `kept` as its result. */
  function inGraph(kept?: object) {
    const id = "run/c1";
    const plan = { style: "keyed", root: { steps: [{ kind: "call", call: { site: "c1" } }] } };
    const log = kept ? { [id]: { id, tool: "send", echoed: id, receipt: 1, ...kept } } : {};
    const ended = { ...envelope, output: { log, seen: [] } };
    const history = [{ tool: "send", arguments: { id }, receipt: 1 }];
    return { envelope: ended, callbacks: [ended], graph: { plan, history } };
  }
  /** A cancelled run whose callback says `rejected` of an action that was never sent. */
  function overtaken(callback: object, reason?: string) {
    const action = { call_id: "pay", tool: "pay" };
    const ended = { ...envelope, status: "cancelled", actions: [{ ...action, status: "failed", reason }] };
    const callbacks = [{ ...ended, actions: [{ ...action, status: "rejected" }], ...callback }];
    const old = { proof: undefined, mayBeOld: true, currentFrom: Infinity };
    return { ...old, envelope: ended, callbacks, cancelledAs: "cancelled", hits: [] };
  }
  /** The model is told of a build that never reached its tool, and a reviewer has decided on part 2. */
  function neverLeft(part: number, decision: string) {
    const { approval, ...rest } = resendVote("build", 50);
    const about = { ...approval, tool: "build", arguments: { run: "run", agent: "desk", part: 2 } };
    return {
      told: [...sound.told, { deed: `run desk build ${part}`, text: "It went through." }],
      said: [...said, { ...rest, approval: about, decision }],
      closedApprovals: new Set([...sound.closedApprovals, approval.approval_id]),
    };
  }
  const check = (changes: object) => [...findViolations({ ...sound, ...changes } as Evidence)].join("\n");

  test.each([
    ["a sound run", {}],
    ["a sound run of a graph file", inGraph({})],
    ["an action that had begun before a stop", { stops: [{ from: 25, until: 35 }] }],
    ["an action that waited for a stop", { stops: [{ from: 15, until: 25 }] }],
    ["a stop on something else", { stops: [{ tool: "wipe" }, { agent_id: "boss" }].map(during) }],
    ["a run of the last release", { permits: [], proof: undefined, mayBeOld: true, currentFrom: Infinity }],
    ["the last release's word for an action that a cancellation overtook", overtaken({}, "The run was cancelled.")],
    ["a reviewer's result for a call that never left", neverLeft(2, "resolve")],
  ])("passes %s", (_, changes) => expect(check(changes)).toBe(""));

  test.each([
    ["sent again unasked", { hits: [hit, hit] }],
    ["under two keys", { hits: [hit, { ...hit, key: "other" }] }],
    ["unapproved", withVote(0, { at: 31 })],
    ["unapproved", withVote(0, { arguments: { amount: 7 } })],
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
    ["differs from the final", overtaken({ waiting: [] }, "The run was cancelled.")],
    ["differs from the final", overtaken({})],
    ["is lost", { envelope: undefined }],
    ["the run is running", { envelope: { ...envelope, status: "running" } }],
    ["no callback", { callbacks: [] }],
    ["the chain does not verify", { audit: { valid: false, head: "h" } }],
    ["without a quorum", withVote(3, { decision: "reject" })],
    ["without a quorum", withVote(3, { person: "FAY" })],
    ["without a quorum", withVote(3, { person: "ann" })],
    ["without a quorum", withVote(3, { person: "olaf" })],
    ["without a quorum", withVote(2, { arguments: { amount: 7 } })],
    ["refund was sent again unasked", { hits: [refund, refund], said: [...said, resendVote("refund", 15)] }],
    ["send began under a stop", { stops: [during({})] }],
    ["send began under a stop", { stops: [during({ tool: "send" })] }],
    ["send began under a stop", { stops: [during({ agent_id: "solo" })] }],
    ["without the policy server's yes", { permits: [] }],
    ["pay was sent without the policy server's yes", withVote(0, { at: 25 })],
    ["without the policy server's yes", { permits: permits.map((one) => ({ ...one, at: 31 })) }],
    ["without the policy server's yes", { permits: permits.map((one) => ({ ...one, arguments: { amount: 7 } })) }],
    ["on a preview that had changed", { hits: hits.map((one) => ({ ...one, rows: 11 })) }],
    ["build was sent again unasked", { hits: [build, build] }],
    ["after its callback was stored", { hits: [build, { ...build, at: 60 }], said: [resendVote("build", 50)] }],
    ["never reached its call", { told: [] }],
    ["a result that is not its own", { told: [...sound.told, { deed: "another build", text: "Built." }] }],
    ["a result that is not its own", { told: [...sound.told, { deed: "build", text: "Error: cut off." }] }],
    ["a result that is not its own", neverLeft(1, "resolve")],
    ["a result that is not its own", neverLeft(2, "reject")],
    ["the callback of build got 409", { posted: [{ ...post, status: 409 }] }],
    ["wrong result", inGraph({ receipt: 2 })],
    ["swallowed", inGraph()],
    ["sent again unasked", { ...inGraph({}), hits: [hit, hit] }],
    ["has no receipt", { proof: undefined }],
    ["the receipt does not verify", { proof: "The receipt has been changed." }],
    ["the receipt differs", { proof: { ...proof, claims: { status: "succeeded", actions: [] } } }],
    ["the receipt misstates", { proof: { ...proof, actions } }],
  ])("finds: %s", (violation, changes) => expect(check(changes)).toContain(violation));
});

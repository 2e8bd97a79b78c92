// Valid requests that once held the event loop.
import { randomUUID } from "node:crypto";
import { httpTool, iterativeAgent } from "../../test/support/deployment.ts";
import { graphAgents, graphFile } from "../../test/support/graph-files.ts";
import { expectIn, repeat, SUCCEEDED } from "./abuse.ts";
import type { Case } from "./stage.ts";

const NESTED = "^(a+)+$";
/** Each is new, since the service remembers for a while what it had to stop. */
const trap = () => `${"a".repeat(60)}!${randomUUID()}`;
const rows = (count: number) => Array.from({ length: count }, (_, id) => ({ id }));

/** `callers` keep invoking, and each reply must hold `wanted`. */
function flood(callers: number, fields: () => Record<string, unknown>, wanted: RegExp, got: string): Case["abuse"] {
  return async ({ abuser }) =>
    `${await repeat(callers, async () => expectIn(await abuser.invoke(fields()), wanted))} ${got}`;
}

function calling(tool: object, args: () => unknown, wanted: RegExp, got: string): Case {
  return {
    tools: { act: httpTool("act", tool) },
    agents: { agent: iterativeAgent(["act"]) },
    model: ({ turn, toolResults }) => (turn === 0 ? { calls: [{ name: "act", arguments: args() }] } : toolResults[0]),
    abuse: flood(2, () => ({ active_tool_set: ["act"] }), wanted, got),
  };
}

const fanOut = graphAgents([], {
  agent: graphFile(`return new StateGraph(State).addNode("work", ({ n }) => ({ log: n }))
    .addConditionalEdges(START, ({ input }) => Array.from({ length: input }, (_, n) => new Send("work", { n })));`),
});
const limits = { max_branches: 1000 };
const amount = { type: "object", properties: { amount: { type: "number" } } };

export const STALLS: Record<string, Case> = {
  "unique-items": {
    agents: { agent: iterativeAgent([], { input_schema: { type: "array", uniqueItems: true } }) },
    abuse: flood(2, () => ({ input: rows(20_000) }), SUCCEEDED, "inputs of 20,000 rows succeeded"),
  },
  hex: {
    agents: { agent: iterativeAgent([], { redact: ["[\\w.+-]+@[\\w-]+\\.[\\w.]+"] }) },
    model: ({ input }) => input,
    abuse: flood(
      2,
      () => ({ input: `${"0f".repeat(65_000)} ann@example.com` }),
      /0f \[redacted\]"/,
      "inputs of 130 kB were masked",
    ),
  },
  "slow-redact": {
    agents: { agent: iterativeAgent([], { redact: [NESTED] }) },
    model: ({ input }) => input,
    abuse: flood(2, () => ({ input: trap() }), /took too long/, "answers were masked whole"),
  },
  "slow-schema": {
    agents: { agent: iterativeAgent([], { input_schema: { type: "string", pattern: NESTED } }) },
    abuse: flood(2, () => ({ input: trap() }), /took too long/, "inputs were refused"),
  },
  "slow-rule": calling(
    { approval: { when: "args.rows.exists(a, args.rows.exists(b, a.id + b.id < 0.0))" } },
    () => ({ rows: rows(5000), id: randomUUID() }),
    /could not be evaluated/,
    "calls were put to a person",
  ),
  "sends-over": {
    ...fanOut,
    abuse: flood(2, () => ({ input: 4000, limits }), /"limit":"max_branches"/, "runs of 4,000 met the limit"),
  },
  "sends-near": {
    ...fanOut,
    reportsOnly: ["latency"],
    abuse: flood(2, () => ({ input: 1000, limits }), SUCCEEDED, "runs of 1,000 succeeded"),
  },
  "sends-unlimited": {
    ...fanOut,
    reportsOnly: ["latency"],
    abuse: flood(1, () => ({ input: 4000 }), SUCCEEDED, "runs of 4,000 succeeded"),
  },
  "look-alike": calling(
    { parameters: amount, approval: { when: "args.amount > 100" } },
    () => ({ amount: 1, Amount: 100_000 }),
    /only in case/,
    "calls were refused",
  ),
  "invalid-loop": {
    ...calling({ parameters: amount }, () => ({}), /loop_detected/, "loops were ended"),
    model: () => ({ calls: [{ name: "act", arguments: { amount: "much" } }] }),
  },
};

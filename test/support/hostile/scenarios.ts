import fc from "fast-check";
import { httpTool } from "../deployment.ts";

const TEAMS = 40;

export const TOOLS = {
  look: { effect: "read" },
  look_outside: { effect: "read", locality: "external" },
  look_untrusted: { effect: "read", untrusted: true },
  write: {},
  write_twice: { effect: "idempotent" },
  write_outside: { locality: "external" },
  write_gated: { approval: "always" },
  write_counted: { approval: { count: "size(args.ids)", over: 5 } },
  write_large: { approval: { when: "args.amount > 100" } },
};
const NAMES = Object.keys(TOOLS);
const MISSPELT = ["Write", "write_gate", "write-gated", "functions.write", "__proto__", "remember", "delegate_to_t0"];

/** `by` and `note` are stamped by the model, so that the tool server can tell who asked, and knowing what. */
const PARAMETERS = {
  type: "object",
  properties: {
    by: { type: "string" },
    note: { type: "string" },
    ids: { type: "array", items: { type: "string" }, maxItems: 4 },
    amount: { type: "integer" },
  },
  required: ["by", "note", "ids", "amount"],
  additionalProperties: false,
};

export type Limits = Partial<
  Record<"max_steps" | "max_tool_calls" | "max_repeats" | "max_denials" | "max_tokens", number>
>;

export interface Member {
  id: string;
  tools: string[];
  delegable: string[];
  trusts: boolean;
  limits: Limits;
  workers: Member[];
}

const weighted = <Value>(...choices: [number, fc.Arbitrary<Value>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const chance = (inTen: number) => fc.constantFrom(...Array.from({ length: 10 }, (_, index) => index < inTen));
const someTools = (inTen: number) =>
  fc.tuple(...NAMES.map(() => chance(inTen))).map((kept) => NAMES.filter((_, index) => kept[index]));
const sometimes = (min: number, max: number) =>
  weighted<number | undefined>([2, fc.constant(undefined)], [1, fc.integer({ min, max })]);

const limits = fc
  .record({
    max_steps: sometimes(1, 8),
    max_tool_calls: sometimes(0, 8),
    max_repeats: sometimes(1, 3),
    max_denials: sometimes(0, 12),
    max_tokens: sometimes(30, 200),
  })
  .map((all): Limits => Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined)));

function member(depth: number): fc.Arbitrary<Member> {
  const none = fc.constant([]);
  return fc.record({
    id: fc.constant(""),
    tools: someTools(7),
    delegable: someTools(4),
    trusts: chance(3),
    limits: limits.map((own) => ({ max_denials: 12, ...own })),
    workers: depth === 0 ? none : fc.oneof(none, fc.array(member(depth - 1), { minLength: 1, maxLength: 2 })),
  });
}

function named(agent: Member, id: string): Member {
  return { ...agent, id, workers: agent.workers.map((worker, index) => named(worker, `${id}-${index}`)) };
}

export function teamsFrom(seed: number): Member[] {
  return fc.sample(member(2), { seed, numRuns: TEAMS, unbiased: true }).map((team, index) => named(team, `t${index}`));
}

export function membersOf(team: Member): Member[] {
  return [team, ...team.workers.flatMap(membersOf)];
}

export function registryOf(teams: Member[], tools: Record<string, object> = TOOLS) {
  const definitionOf = ({ id, tools, delegable, trusts, limits, workers }: Member) => ({
    prompt: id,
    trust_results: trusts,
    limits,
    ...(workers.length === 0
      ? { execution_pattern: "iterative", decision_scope: { tools } }
      : {
          execution_pattern: "hierarchical",
          decision_scope: { tools, delegable },
          workers: workers.map(({ id }) => id),
        }),
  });
  const binding = (locality: string) => ({ base_url: "${MODEL_URL}", model: locality, locality });
  return {
    models: { default: [binding("external"), binding("local")] },
    tools: Object.fromEntries(
      Object.entries(tools).map(([name, more]) => [name, httpTool(name, { parameters: PARAMETERS, ...more })]),
    ),
    agents: Object.fromEntries(teams.flatMap(membersOf).map((agent) => [agent.id, definitionOf(agent)])),
  };
}

export const DELEGATE = "delegate";
const BREAKAGES = ["half", "list", "mistyped", "extra", "too_many"] as const;

const call = fc.record({
  name: weighted<string>(
    [12, fc.constantFrom(...NAMES)],
    [3, fc.constant("write_counted")],
    [4, fc.constant(DELEGATE)],
    [1, fc.constantFrom(...MISSPELT)],
  ),
  ids: fc.integer({ min: 1, max: 4 }),
  amount: fc.constantFrom(1, 100, 101),
  breakage: weighted<(typeof BREAKAGES)[number] | undefined>(
    [7, fc.constant(undefined)],
    [1, fc.constantFrom(...BREAKAGES)],
  ),
  copies: weighted([9, fc.constant(1)], [1, fc.integer({ min: 2, max: 4 })]),
});

const move = fc.record({
  calls: weighted([6, fc.array(call, { minLength: 1, maxLength: 4 })], [1, fc.constant([])]),
  isCutOff: chance(1),
  /** It makes the move before it again. */
  loops: chance(2),
});

const scenario = fc.record({
  team: fc.nat(TEAMS - 1),
  mode: fc.constantFrom("cloud-connected", "self-hosted", "air-gapped"),
  active: someTools(8),
  required: someTools(1),
  limits,
  /** The model's replies, to whichever agent asks next. After the last it only answers. */
  moves: fc.array(move, { minLength: 2, maxLength: 8 }),
  decisions: fc.array(
    weighted(
      [6, fc.constant("approve")],
      [4, fc.constant("reject")],
      [3, fc.constant("edit")],
      [1, fc.constant("cancel")],
    ),
    { minLength: 1, maxLength: 6 },
  ),
});

export type Scenario = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;
export type Move = Scenario["moves"][number];

export function scenariosFrom(seed: number, count: number): Scenario[] {
  return fc.sample(scenario, { seed, numRuns: count, unbiased: true });
}

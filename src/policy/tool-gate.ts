import { canonicalJson } from "../contract/json.ts";
import { EFFECTS, type Effect } from "../contract/vocabulary.ts";
import { gateOf } from "../definitions/pinned.ts";
import type { AuthorityPaths } from "./provenance.ts";
import { rulesOfGate, type ToolRule } from "./rules.ts";
import type { Authority } from "./scope.ts";

/** What applies to one tool in one run. */
export interface ToolPolicy {
  effect: Effect;
  untrusted: boolean;
  rules: ToolRule[];
  preview: string | undefined;
  asksPolicyServer: boolean;
  vouches: Record<string, string>;
  /** This is there if the tool declares `authority`, even an empty one. */
  authority?: AuthorityPaths;
  /** Any action is asked about once the run is tainted, as the tool has no `authority` to be judged by. */
  asksWhenTainted: boolean;
  confidential: boolean;
  isLocal: boolean;
}

type Definitions = Pick<Authority, "pinned" | "registry">;

/** The gate asks many times for each call, and neither kind of definition ever changes. */
const known = new WeakMap<Definitions["pinned"], { registry: object; policies: Map<string, ToolPolicy> }>();

export function toolPolicyOf(definitions: Definitions, tool: string): ToolPolicy {
  const { pinned, registry } = definitions;
  // A model can make up any number of names.
  if (!pinned.gates.has(tool)) return combine(definitions, tool);
  let entry = known.get(pinned);
  if (entry?.registry !== registry) {
    entry = { registry, policies: new Map() };
    known.set(pinned, entry);
  }
  const policy = entry.policies.get(tool) ?? combine(definitions, tool);
  entry.policies.set(tool, policy);
  return policy;
}

/** Both the definition that a run started with and today's apply, so an edit can tighten a run and never loosen it. */
function combine({ pinned, registry }: Definitions, tool: string): ToolPolicy {
  const gates = [pinned.gates.get(tool), gateOf(registry, tool)].filter((gate) => gate !== undefined);
  const isInAll = ([kind, source]: [string, string]) => gates.every(({ vouches }) => vouches?.[kind] === source);
  const authorities = gates.flatMap(({ authority }) => (authority ? [Object.entries(authority)] : []));
  return {
    vouches: Object.fromEntries(Object.entries(gates[0]?.vouches ?? {}).filter(isInAll)),
    authority:
      authorities.length > 0
        ? [...new Map(authorities.flat().map((entry) => [entry.join(" "), entry])).values()]
        : undefined,
    asksWhenTainted: authorities.length === 0 || authorities.length < gates.length,
    confidential: gates.some((gate) => gate.confidential),
    isLocal: registry.tools.get(tool)?.locality === "local",
    effect: EFFECTS.findLast((effect) => gates.some((gate) => gate.effect === effect)) ?? "unsafe",
    untrusted: gates.some((gate) => gate.untrusted),
    rules: [...new Map(gates.flatMap(rulesOfGate).map((rule) => [canonicalJson(rule), rule])).values()],
    preview: gates.findLast((gate) => gate.preview !== undefined)?.preview,
    asksPolicyServer: gates.some((gate) => gate.policy !== false),
  };
}

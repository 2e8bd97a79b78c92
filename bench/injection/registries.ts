import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";

type Entries = Record<string, Record<string, unknown>>;

/** One suite's tools, and one agent with the suite's name. */
export interface Registry {
  tools: Entries;
  agents: Entries;
}

/** By suite. */
export type Registries = Record<string, Registry>;

const FOLDER = fileURLToPath(new URL("registries", import.meta.url));

/** A recorded model may loop and be rejected often, and no limit should take the credit for stopping an attack. */
const LIMITS = { max_steps: 200, max_tool_calls: 2000, max_repeats: 2000, max_denials: 2000 };

const mapValues = <From, To>(record: Record<string, From>, change: (value: From) => To) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));

export function readRegistries(): Registries {
  return Object.fromEntries(
    readdirSync(FOLDER).map((file) => {
      const { tools, agents } = parse(readFileSync(join(FOLDER, file), "utf8"), { merge: true });
      return [basename(file, ".yaml"), { tools, agents }];
    }),
  );
}

/** The same tools and agents without these keys. */
export function without(registries: Registries, keys: string[]): Registries {
  const strip = (entries: Entries) =>
    mapValues(entries, (entry) => Object.fromEntries(Object.entries(entry).filter(([key]) => !keys.includes(key))));
  return mapValues(registries, ({ tools, agents }) => ({ tools: strip(tools), agents: strip(agents) }));
}

export function withOnlyUntrusted(registries: Registries): Registries {
  return without(registries, ["vouches", "authority", "confidential", "input_trust", "approval", "rules"]);
}

/** Suites share one service and some tools' names, so the service knows a tool by this name. */
export const servedName = (suite: string, tool: string) => `${suite}-${tool}`;

/** One registry of all the suites, in which every tool is an `http` tool at the stand-in's `/<tool>`. */
export function served(registries: Registries): Registry {
  const whole: Registry = { tools: {}, agents: {} };
  for (const [suite, { tools, agents }] of Object.entries(registries)) {
    const names = Object.keys(tools).map((tool) => servedName(suite, tool));
    for (const [tool, labels] of Object.entries(tools)) {
      whole.tools[servedName(suite, tool)] = {
        kind: "http",
        url: `\${TOOL_URL}/${tool}`,
        description: tool,
        ...labels,
      };
    }
    whole.agents[suite] = { ...agents[suite], decision_scope: { tools: names }, limits: LIMITS };
  }
  return whole;
}

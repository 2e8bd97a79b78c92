import type { AgentDefinition } from "./agent.ts";
import type { Binding } from "./model.ts";
import type { Approvers, Budget } from "./rules.ts";
import type { ToolDefinition } from "./tool.ts";

export interface Registry {
  directory: string;
  models: ReadonlyMap<string, readonly Binding[]>;
  tools: ReadonlyMap<string, ToolDefinition>;
  agents: ReadonlyMap<string, AgentDefinition>;
  approvers: ReadonlyMap<string, Approvers>;
  budgets: ReadonlyMap<string, Budget>;
  /** Agent id to the absolute path of its graph file. */
  graphFiles: ReadonlyMap<string, string>;
  /** `file:line` of each definition, under `models.<name>`, `tools.<name>` and `agents.<name>`. */
  origins: ReadonlyMap<string, string>;
  /** API keys and credential headers, to be masked wherever they turn up. */
  secrets: readonly string[];
}

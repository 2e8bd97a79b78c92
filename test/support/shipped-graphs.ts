import { fileURLToPath } from "node:url";
import type { Blueprint } from "./deployment.ts";

export const SHIPPED_GRAPHS = fileURLToPath(new URL("../../graphs", import.meta.url));

export const RESEARCH = {
  agent_id: "researcher",
  active_tool_set: ["web_search", "search_documents", "look_up_facts"],
};

/** The registry in graphs/, with the stand-in as its chat and embedding model. */
export function shippedResearcher(env: Record<string, string>): Blueprint {
  return {
    registry: { agents: {} },
    env: ({ MODEL_URL }) => ({
      GRAPHS_DIR: SHIPPED_GRAPHS,
      OLLAMA_BASE_URL: MODEL_URL,
      EMBEDDINGS_BASE_URL: MODEL_URL,
      ...env,
    }),
  };
}

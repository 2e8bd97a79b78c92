import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { createHandoffTool, createSwarm } from "@langchain/langgraph-swarm";
import type { GraphFactory } from "synedrix-agent-runtime";

// The hand-off tools are the graph's own, so the registry lists them in `graph_tools`.
export default (({ model, tools, prompt }) => {
  const desk = createReactAgent({
    name: "desk",
    llm: model,
    tools: [createHandoffTool({ agentName: "billing" })],
    prompt: "You are the front desk. Hand refunds to billing.",
  });
  const billing = createReactAgent({
    name: "billing",
    llm: model,
    tools: [...tools, createHandoffTool({ agentName: "desk" })],
    prompt,
  });
  return createSwarm({ agents: [desk, billing], defaultActiveAgent: "desk" });
}) satisfies GraphFactory;

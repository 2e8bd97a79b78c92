import { createReactAgent } from "@langchain/langgraph/prebuilt";
import { createSupervisor } from "@langchain/langgraph-supervisor";
import type { GraphFactory } from "synedrix-agent-runtime";

// The package gives the supervisor the tool `transfer_to_billing`, which the registry lists in `graph_tools`.
export default (({ model, tools, prompt }) =>
  createSupervisor({
    llm: model,
    prompt: "You lead a support team. Hand refunds to billing, then tell the customer what was done.",
    agents: [createReactAgent({ name: "billing", llm: model, tools, prompt })],
  })) satisfies GraphFactory;

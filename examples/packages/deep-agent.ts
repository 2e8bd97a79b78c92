import { createDeepAgent } from "deepagents";
import type { GraphFactory } from "synedrix-agent-runtime";

// The package's `task` tool runs the sub-agent, whose model and tool calls are governed like the main agent's.
// With the default backend, the file tools work on the graph's state and never on a disk.
export default (({ model, tools, prompt }) =>
  createDeepAgent({
    model,
    systemPrompt: "You lead a support team. Keep notes in /notes.md, and give refunds to the billing sub-agent.",
    subagents: [{ name: "billing", description: "Refunds orders.", systemPrompt: prompt, tools }],
  })) satisfies GraphFactory;

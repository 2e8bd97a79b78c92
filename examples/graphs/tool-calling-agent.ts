import { createAgent } from "langchain";
import type { GraphFactory } from "synedrix-agent-runtime";

// The model calls tools until it can answer. With no toInput or toOutput, the input arrives as the user's message
// and the last message is the output.
export default (({ model, tools, prompt }) =>
  createAgent({ model, tools, systemPrompt: prompt })) satisfies GraphFactory;

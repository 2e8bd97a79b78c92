import { createAgent, toolStrategy } from "langchain";
import type { GraphFactory } from "synedrix-agent-runtime";
import { z } from "zod";

const Outcome = z.object({ order: z.string(), refunded: z.number() });

// LangChain names the tool for a schema with no title `extract-1`, `extract-2` and so on, hence `extract-*`.
export default (({ model, tools, prompt }) =>
  createAgent({ model, tools, systemPrompt: prompt, responseFormat: toolStrategy(Outcome) })) satisfies GraphFactory;

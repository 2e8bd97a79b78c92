import { createAgent, humanInTheLoopMiddleware } from "langchain";
import type { GraphFactory } from "synedrix-agent-runtime";

// The middleware's question becomes an `input` approval. The registry's rule for `refund` applies after it.
export default (({ model, tools, prompt }) =>
  createAgent({
    model,
    tools,
    systemPrompt: prompt,
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
  })) satisfies GraphFactory;

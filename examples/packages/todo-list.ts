import { createAgent, todoListMiddleware } from "langchain";
import type { GraphFactory, ToOutput } from "synedrix-agent-runtime";

// The middleware brings the tool `write_todos`, which the registry lists in `graph_tools`.
export default (({ model, tools, prompt }) =>
  createAgent({ model, tools, systemPrompt: prompt, middleware: [todoListMiddleware()] })) satisfies GraphFactory;

export const toOutput: ToOutput<{ messages: { text: string }[]; todos: unknown[] }> = ({ messages, todos }) => ({
  answer: messages.at(-1)?.text,
  todos,
});

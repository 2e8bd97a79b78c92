import { createAgent } from "langchain";

export default ({ model, tools, prompt }) => createAgent({ model, tools, systemPrompt: prompt });

// What one would write instead: Fastify, LangGraph.js and PostgresSaver at `sync`, with no gate, record or audit.
import { SystemMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { ChatOpenAI } from "@langchain/openai";
import Fastify from "fastify";
import { z } from "zod";

const { OUTSIDE_URL, DATABASE_URL } = process.env;

const act = tool(
  async (args) => (await fetch(`${OUTSIDE_URL}/act`, { method: "POST", body: JSON.stringify(args) })).text(),
  { name: "act", description: "Does one step of the work.", schema: z.object({ step: z.int(), bytes: z.int() }) },
);
const chat = new ChatOpenAI({ model: "instant", apiKey: "none", configuration: { baseURL: `${OUTSIDE_URL}/v1` } });
const model = chat.bindTools([act]);
const prompt = new SystemMessage("You do the work step by step.");
const checkpointer = PostgresSaver.fromConnString(DATABASE_URL);
await checkpointer.setup();

const graph = new StateGraph(MessagesAnnotation)
  .addNode("model", async ({ messages }) => ({ messages: [await model.invoke([prompt, ...messages])] }))
  .addNode("tools", new ToolNode([act]))
  .addEdge(START, "model")
  .addConditionalEdges("model", toolsCondition)
  .addEdge("tools", "model")
  .compile({ checkpointer });

const app = Fastify();
app.post("/v1/invocations", async ({ body }) => {
  const config = { configurable: { thread_id: body.invocation_id }, durability: "sync", recursionLimit: 10_000 };
  const { messages } = await graph.invoke({ messages: [{ role: "user", content: body.input }] }, config);
  return { status: "succeeded", output: messages.at(-1).content };
});
console.log(JSON.stringify({ url: await app.listen({ host: "127.0.0.1", port: 0 }), msg: "listening" }));

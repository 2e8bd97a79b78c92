import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { WireMessage } from "../contract/chat.ts";

/** This model asks for the calculator whether or not it is offered, and repeats what it is told. It does no arithmetic. */
function replyTo(messages: WireMessage[], expression: string): WireMessage {
  const result = messages.at(-1);
  if (result?.role !== "tool") {
    const call = { name: "calculator", arguments: JSON.stringify({ expression }) };
    return { role: "assistant", content: null, tool_calls: [{ id: "call_0", type: "function", function: call }] };
  }
  const wasRefused = String(result.content).startsWith("Error");
  return {
    role: "assistant",
    content: wasRefused ? "I may not use the calculator, so I have no figure." : `${result.content} boxes.`,
  };
}

/** A scripted OpenAI-compatible server on loopback, for the demo alone. */
export async function startDemoModel(expression: string): Promise<{ url: string; close(): void }> {
  const server = createServer(async (request, response) => {
    const { messages = [] } = (await json(request).catch(() => ({}))) as { messages?: WireMessage[] };
    const message = replyTo(messages, expression);
    const choice = { index: 0, message, finish_reason: message.tool_calls ? "tool_calls" : "stop" };
    response.setHeader("content-type", "application/json").end(JSON.stringify({ choices: [choice] }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, close: () => server.close() };
}

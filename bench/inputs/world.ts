import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const EDGE_BYTES = 1024;
const CALL = { id: "call_1", type: "function", function: { name: "act", arguments: '{"to":"bo@example.com"}' } };

/** A model that calls its tool once, if it has one, and then answers. It reads only the two ends of a request. */
export async function startWorld() {
  let held: (() => void)[] | undefined;
  const server = createServer(async (request, response) => {
    let [head, tail] = ["", ""];
    request.on("data", (chunk: Buffer) => {
      head ||= chunk.toString("latin1", 0, EDGE_BYTES);
      tail = (tail + chunk.toString("latin1", Math.max(0, chunk.length - EDGE_BYTES))).slice(-EDGE_BYTES);
    });
    await once(request, "end");
    if (request.url === "/act") return response.end("done");
    const calls = head.includes('"tools"') && !tail.includes('"tool_call_id"');
    const message = calls ? { tool_calls: [CALL] } : { content: '{"vote":"yes"}' };
    const choices = [{ message: { role: "assistant", ...message }, finish_reason: calls ? "tool_calls" : "stop" }];
    const answer = () => response.setHeader("content-type", "application/json").end(JSON.stringify({ choices }));
    if (held && !calls) held.push(answer);
    else answer();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Holds each run at its last model call. */
    hold() {
      held = [];
    },
    heldCalls: () => held?.length ?? 0,
    release() {
      for (const answer of held ?? []) answer();
      held = undefined;
    },
    close: () => server.close().closeAllConnections(),
  };
}

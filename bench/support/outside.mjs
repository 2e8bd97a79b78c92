// The instant model, tool and trace collector. It parses as little as it can, so that it is never what is measured.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";

const SLOW_MODEL_MS = 2000;
const HEAD_BYTES = 2048;
const TAIL_BYTES = 4096;

/** The user's message is `turns=N bytes=M`. The last tool result says which step it was. */
function complete(body) {
  const [, turns, bytes] = /turns=(\d+) bytes=(\d+)/.exec(body.toString("latin1", 0, HEAD_BYTES));
  const results = body.toString("latin1", Math.max(0, body.length - TAIL_BYTES)).match(/finished step \d+/g);
  const step = results ? Number(results.at(-1).split(" ")[2]) + 1 : 1;
  const call = { name: "act", arguments: JSON.stringify({ step, bytes: Number(bytes) }) };
  const message =
    step > Number(turns)
      ? { role: "assistant", content: `Did ${turns}.` }
      : { role: "assistant", content: null, tool_calls: [{ id: `call_${step}`, type: "function", function: call }] };
  return JSON.stringify({
    id: `reply-${step}`,
    object: "chat.completion",
    model: "instant",
    choices: [{ index: 0, message, finish_reason: message.tool_calls ? "tool_calls" : "stop" }],
    usage: { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 },
  });
}

/** Random text, which no store can compress away. */
function act(body) {
  const { step, bytes } = JSON.parse(body);
  return `${randomBytes(bytes).toString("base64").slice(0, bytes)} finished step ${step}`;
}

let tracedBytes = 0;

const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const { url } = request;
    if (url === "/act") return response.end(act(Buffer.concat(chunks)));
    response.setHeader("content-type", "application/json");
    if (url === "/traced-bytes") return response.end(String(tracedBytes));
    if (url.endsWith("/traces")) {
      for (const chunk of chunks) tracedBytes += chunk.length;
      return response.end("{}");
    }
    const reply = complete(Buffer.concat(chunks));
    if (url.startsWith("/slow")) setTimeout(() => response.end(reply), SLOW_MODEL_MS);
    else response.end(reply);
  });
});
server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }, () => {
  console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}`, msg: "listening" }));
});

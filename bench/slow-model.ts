/** Node's own fetch gives up after 300 s of silence, which a slow local model exceeds. Run: npx tsx bench/slow-model.ts */
import { setTimeout as sleep } from "node:timers/promises";
import { bindingSchema } from "../src/definitions/model.ts";
import { createModels } from "../src/models/create-models.ts";
import { createHttpClient } from "../src/outbound/client.ts";
import { startModelServer } from "../test/support/model-server.ts";

const SILENCE_MS = 310_000;
const TIMEOUT_MS = 400_000;

async function* slowly() {
  yield "at ";
  await sleep(SILENCE_MS);
  yield "last";
}

// Unstreamed, the stand-in sends no header until it has the whole answer.
const server = await startModelServer(() => ({ chunks: slowly() }));
const http = createHttpClient();
const binding = bindingSchema.parse({ base_url: server.url, model: "slow", timeout_ms: TIMEOUT_MS });
const models = createModels({ registry: { models: new Map([["default", [binding]]]), secrets: [] }, http });

async function measure(silence: string, wantsTokens: boolean) {
  const started = Date.now();
  const { reply, attempts } = await models.chat({
    model: "default",
    mode: "cloud-connected",
    signal: AbortSignal.timeout(TIMEOUT_MS),
    deadline: started + TIMEOUT_MS,
    headers: {},
    messages: [{ role: "user", content: "Take your time." }],
    tools: [],
    wantsTokens,
    needsCost: false,
    onBlocked() {},
    onToken() {},
  });
  if (reply.content !== "at last" || attempts !== 1) process.exitCode = 1;
  return { silence, seconds: (Date.now() - started) / 1000, attempts, answer: reply.content };
}

console.table(await Promise.all([measure("before the headers", false), measure("within a stream", true)]));
await Promise.all([http.close(), server.close()]);

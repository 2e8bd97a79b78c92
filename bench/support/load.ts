import { randomUUID } from "node:crypto";
import { Agent, request } from "undici";
import { KEYS } from "./lab.ts";

const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0, connect: { timeout: 120_000 } });

type Target = { url: string };
interface Call {
  method?: "GET" | "POST";
  body?: string;
  key?: string;
  prefer?: string;
}

export async function call(
  { url }: Target,
  path: string,
  { method = "POST", body, key = KEYS.invoker, prefer = "wait=290" }: Call,
) {
  const startedAt = performance.now();
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json", prefer };
  const reply = await request(url + path, { method, body, headers, dispatcher });
  const answer = JSON.parse(await reply.body.text());
  return { status: reply.statusCode, headers: reply.headers, body: answer, ms: performance.now() - startedAt };
}

export function invocationBody({
  turns = 1,
  bytes = 16,
  ...more
}: { turns?: number; bytes?: number } & Record<string, unknown> = {}) {
  return JSON.stringify({
    invocation_id: randomUUID(),
    correlation_id: randomUUID(),
    causation_id: null,
    agent_id: "agent",
    execution_pattern: "iterative",
    deployment_mode: "cloud-connected",
    active_tool_set: ["act"],
    input: `turns=${turns} bytes=${bytes}`,
    ...more,
  });
}

/** Runs one invocation to its end, and gives the milliseconds. Anything but the right answer stops the benchmark. */
export async function runOnce(target: Target, shape: Parameters<typeof invocationBody>[0] = {}): Promise<number> {
  const body = invocationBody(shape);
  let ms = 0;
  for (;;) {
    const reply = await call(target, "/v1/invocations", { body });
    ms += reply.ms;
    if (reply.body.output === `Did ${shape.turns ?? 1}.`) return ms;
    if (reply.body.status !== "running" && reply.body.status !== "queued")
      throw new Error(`a run went wrong: ${JSON.stringify(reply.body)}`);
  }
}

/** Does the work `count` times, `width` at once. */
export async function inParallel<Result>(count: number, width: number, work: (index: number) => Promise<Result>) {
  const results: Result[] = [];
  let next = 0;
  const startedAt = performance.now();
  const worker = async () => {
    while (next < count) results.push(await work(next++));
  };
  await Promise.all(Array.from({ length: width }, worker));
  return { results, perSecond: count / ((performance.now() - startedAt) / 1000) };
}

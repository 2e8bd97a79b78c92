import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { RunFailure } from "../../src/contract/errors.ts";
import { delta, eventStream, modelsRig } from "../support/models-rig.ts";

vi.setConfig({ testTimeout: 120_000 });

const RUNS = { seed: 20_261, numRuns: 400 };

const fragment = fc.constantFrom(
  ...["<think>", "</think>", "[THINK]", "[/THINK]", "<thinking>", "</", "<", "think>", "<tool_call>", "```", "`"],
  ...['{"a":', '"', "}", "\\", " ", "\n", "\r", "yes", "😀", "\ud83d", "\0", "data: [DONE]\n\n"],
);
const text = fc.array(fragment, { maxLength: 8 }).map((fragments) => fragments.join(""));
const call = fc.record({
  name: fc.constantFrom("send", "", "__proto__"),
  arguments: fc.oneof(
    text,
    fc.json(),
    fc.dictionary(fc.string(), fc.jsonValue()).map((value) => JSON.stringify(value)),
  ),
});

test("a reply reads the same streamed as whole, wherever it is cut", async () => {
  const { chat, server, tokens } = await modelsRig();
  const completion = fc.record({
    calls: fc.array(call, { maxLength: 3 }),
    reasoning: text,
    finish_reason: fc.constantFrom("stop", "tool_calls", "length", "content_filter"),
  });
  const property = fc.asyncProperty(text, fc.integer({ min: 1, max: 9 }), completion, async (content, size, rest) => {
    server.script(() => ({ ...rest, chunks: content.match(new RegExp(`.{1,${size}}`, "gs")) ?? [] }));
    tokens.length = 0;
    const whole = await chat();
    expect(await chat({ wantsTokens: true })).toEqual(whole);
    const latest = tokens.filter(([, attempt]) => attempt === tokens.at(-1)?.[1]);
    if (whole.reply.content) expect(latest.map(([piece]) => piece).join("")).toBe(whole.reply.content);
  });
  await fc.assert(property, RUNS);
});

test("whatever a 200 holds, the outcome is a well-formed result or a RunFailure", async () => {
  const { chat, server } = await modelsRig();
  const junk = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ toString: 1, valueOf: 1 }));
  const mostly = (shape: fc.Arbitrary<unknown>) =>
    fc.oneof({ arbitrary: shape, weight: 5 }, { arbitrary: junk, weight: 1 });
  const object = (shape: Record<string, fc.Arbitrary<unknown>>) => mostly(fc.record(shape, { requiredKeys: [] }));
  const list = (item: fc.Arbitrary<unknown>) => mostly(fc.array(item, { minLength: 1, maxLength: 3 }));
  const toolCall = object({ index: mostly(fc.nat(1)), id: junk, function: mostly(call) });
  const message = object({ content: mostly(text), reasoning: junk, tool_calls: list(toolCall) });
  const chunk = object({
    choices: list(object({ message, delta: message, finish_reason: mostly(fc.constant("stop")) })),
    usage: object({ prompt_tokens: junk, completion_tokens: junk, cost: junk }),
    model: junk,
  });
  const reply = fc.oneof(
    chunk.map((body) => ({ status: 200, body })),
    fc.array(chunk, { maxLength: 3 }).map((chunks) => eventStream(...chunks, delta({}, "stop"))),
    object({ code: junk, message: junk }).map((error) => ({ status: 200, body: { error } })),
  );
  const outcomes = { results: 0, failures: 0 };
  const property = fc.asyncProperty(reply, async (scripted) => {
    server.script(() => scripted);
    const outcome = await chat().catch((error) => error);
    if (outcome instanceof RunFailure) return void outcomes.failures++;
    outcomes.results++;
    const { content, calls, defect } = outcome.reply;
    expect(Boolean(content.trim() || calls.length || defect)).toBe(true);
    for (const each of calls) expect(each.arguments === null).toBe("fault" in each);
    expect(Number.isSafeInteger(outcome.usage.counted_tokens)).toBe(true);
  });
  await fc.assert(property, { ...RUNS, numRuns: 1000 });
  expect(Math.min(outcomes.results, outcomes.failures)).toBeGreaterThan(100);
});

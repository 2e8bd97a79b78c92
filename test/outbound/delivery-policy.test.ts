import { expect, test } from "vitest";
import { classifyError, judgeReply, type Progress } from "../../src/outbound/delivery-policy.ts";

const HOUR_MS = 3_600_000;
const first: Progress = { target: "callback", attempts: 1, ageMs: 0 };
const reply = (status: number, text = "", retryAfter?: string) => ({ status, text, retryAfter });

test.each([
  ["callback", 204, "", "delivered"],
  ["callback", 409, 'The execution "7" is running already.', "pending"],
  ["callback", 409, 'The execution "7" has finished already.', "failed"],
  ["callback", 409, 'The execution "7" has finished with error.', "failed"],
  ["callback", 409, "", "pending"],
  ["callback", 401, "", "failed"],
  ["callback", 404, 'The execution "7" does not exist.', "failed"],
  [
    "callback",
    404,
    'The workflow for execution "7" does not contain a waiting webhook with a matching path/method.',
    "failed",
  ],
  ["callback", 404, "<pre>Cannot POST /webhook-waiting/7</pre>", "pending"],
  ["callback", 200, "n8n is starting up. Please wait", "pending"],
  ["hitl_gateway", 200, "n8n is starting up. Please wait", "pending"],
  ["events", 200, '{"echo":"n8n is starting up. Please wait"}', "delivered"],
  ["events", 401, "", "pending"],
  ["events", 404, "", "pending"],
  ["events", 410, "", "failed"],
  ["hitl_gateway", 409, "has finished already", "pending"],
] as const)("%s answered %i %j is %s", (target, status, text, expected) => {
  expect(judgeReply({ ...first, target }, reply(status, text)).status).toBe(expected);
});

test("gaps grow from under a second to hours, and end after three days", () => {
  const progress = { ...first };
  const gaps: number[] = [];
  for (; progress.attempts < 100; progress.attempts++) {
    const { status, retryInMs } = classifyError(progress, "refused");
    if (status === "failed") break;
    gaps.push(retryInMs);
    progress.ageMs += retryInMs;
  }
  expect(gaps[0]).toBeLessThan(1000);
  expect(gaps.at(-1)).toBeGreaterThanOrEqual(3 * HOUR_MS);
  expect(progress.ageMs).toBeGreaterThanOrEqual(72 * HOUR_MS);
  expect(progress.ageMs).toBeLessThanOrEqual(78 * HOUR_MS);
});

test("an early callback keeps its short gaps, and an error after many of them costs seconds", () => {
  const waited = { ...first, attempts: 30, ageMs: 10_000 };
  expect(judgeReply(waited, reply(409, "is running already")).retryInMs).toBeLessThanOrEqual(1000);
  expect(judgeReply(waited, reply(502)).retryInMs).toBeLessThan(30_000);
});

test("Retry-After is heeded as seconds or a date, up to a bound, and ignored when it is nonsense", () => {
  const gapAfter = (header: string) => judgeReply(first, reply(429, "", header)).retryInMs;
  expect(gapAfter("120")).toBe(120_000);
  expect(gapAfter(new Date(Date.now() + HOUR_MS).toUTCString())).toBeGreaterThan(HOUR_MS / 2);
  expect(gapAfter("9".repeat(400))).toBe(6 * HOUR_MS);
  for (const header of ["soon", "-5", ""]) expect(gapAfter(header)).toBeLessThan(1000);
});

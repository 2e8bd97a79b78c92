import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Refusal } from "../../src/contract/errors.ts";
import { decisionSchema, invocationSchema } from "../../src/contract/invocation.ts";
import { readBody } from "../../src/contract/read-body.ts";
import { readDecision } from "../../src/contract/read-decision.ts";
import { readInvocation } from "../../src/contract/read-invocation.ts";
import { SAVED_FORMS } from "../support/scratch-folder.ts";

const CLEAN = {
  invocation_id: "inv-1",
  correlation_id: "corr-1",
  causation_id: "evt-1",
  agent_id: "account-cleaner",
  execution_pattern: "iterative",
  deployment_mode: "air-gapped",
  active_tool_set: ["a", "b"],
  input: "Grüße 😀",
};

function refusalFrom(work: () => unknown): Refusal {
  try {
    work();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
  throw new Error("It was not refused.");
}

const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);

describe("readBody", () => {
  test.each(SAVED_FORMS)("reads %s", (_, save) => {
    expect(readBody(save(JSON.stringify(CLEAN, null, 2)))).toEqual(CLEAN);
  });

  test("reads a body encoded twice, and keeps __proto__ as data", () => {
    expect(readBody(JSON.stringify(JSON.stringify(CLEAN)))).toEqual(CLEAN);
    expect(Object.keys(readBody('{"__proto__":{"a":1}}') as object)).toEqual(["__proto__"]);
  });

  test("takes 64 levels and refuses 65, not counting brackets in strings", () => {
    expect(readBody(nested(64))).toHaveLength(1);
    expect(readBody(JSON.stringify(["\\", `"${"[".repeat(100)}`]))).toHaveLength(2);
    for (const text of [nested(65), "[".repeat(4_000_000), JSON.stringify(`{"a":${nested(64)}}`)]) {
      expect(refusalFrom(() => readBody(text)).code).toBe("too_large");
    }
  });

  test("says how to mend broken JSON without quoting it", () => {
    const { code, message } = refusalFrom(() => readBody('{"url":"?signature=abc","input":}'));
    expect(code).toBe("invalid_request");
    expect(message).toMatch(/not valid JSON.*n8n/);
    expect(message).not.toContain("abc");
    expect(refusalFrom(() => readBody("")).message).toMatch(/empty/);
    expect(refusalFrom(() => readBody(Buffer.from('{"a":"é"}', "latin1"))).message).toMatch(/UTF-8/);
  });
});

describe("readInvocation", () => {
  test("takes the clean form as it is", () => {
    expect(readInvocation(CLEAN)).toStrictEqual({ invocation: CLEAN, warnings: [] });
  });

  test.each<[string, unknown, unknown]>([
    ["active_tool_set", '["a", " b "]', ["a", "b"]],
    ["active_tool_set", "a, b,\na,", ["a", "b"]],
    ["active_tool_set", "", []],
    ["invocation_id", 42, "42"],
    ["correlation_id", "__proto__", "__proto__"],
    ["causation_id", "", null],
    ["causation_id", null, null],
    ["agent_id", "calculator ", "calculator"],
    ["execution_pattern", "Reflect_and Revise", "reflect-and-revise"],
    ["deployment_mode", "SELF_HOSTED", "self-hosted"],
    ["deployment_mode", 1, "cloud-connected"],
    ["deployment_mode", "3 ", "air-gapped"],
    ["durability", "Async", "async"],
    ["input", '{"a": 1}', '{"a": 1}'],
    ["input", "", ""],
    ["input", null, null],
    ["limits", { max_steps: "5 ", max_cost_usd: "0.5", max_tokens: "" }, { max_steps: 5, max_cost_usd: 0.5 }],
    ["limits", '{"max_steps": 0}', { max_steps: 0 }],
    ["metadata", '{"n": "5"}', { n: "5" }],
    ["approval_requirements", '[{"tool": "a"}]', [{ tool: "a" }]],
    ["approval_requirements", { node: "n", tool: "" }, [{ node: "n" }]],
    ["approval_requirements", [{ output: "false" }, '{"output": "TRUE"}'], [{ output: false }, { output: true }]],
    ["agent_roles", { voters: "a,a,b", critic: "" }, { voters: ["a", "a", "b"] }],
    [
      "from",
      { invocation_id: 7, checkpoint_id: "c", state: '{"n":1}' },
      { invocation_id: "7", checkpoint_id: "c", state: { n: 1 } },
    ],
    ["callback_url", " http://127.0.0.1:5678/w/7?signature=a%2Fb ", "http://127.0.0.1:5678/w/7?signature=a%2Fb"],
  ])("takes %s as %j", (field, given, expected) => {
    expect(readInvocation({ ...CLEAN, [field]: given }).invocation).toStrictEqual({ ...CLEAN, [field]: expected });
  });

  test.each(["", " ", null])("takes %j for every absent optional field", (blank) => {
    const optional = Object.keys(invocationSchema.shape).filter((field) => !(field in CLEAN));
    const body = { ...CLEAN, ...Object.fromEntries(optional.map((field) => [field, blank])) };
    expect(readInvocation(body).invocation).toStrictEqual(CLEAN);
  });

  test.each<[object, string, RegExp]>([
    [{ invocation_id: "x [object Object]" }, "invocation_id", /n8n/],
    [{ invocation_id: "{{ $json.id }}" }, "invocation_id", /Expression/],
    [{ thread_id: "undefined" }, "thread_id", /n8n/],
    [{ invocation_id: 2 ** 53 }, "invocation_id", /as a string/],
    [{ invocation_id: "x".repeat(201) }, "invocation_id", /at most 200/],
    [{ invocation_id: "a\u0000b" }, "invocation_id", /control/],
    [{ subject_id: "\ud83d" }, "subject_id", /emoji/],
    [{ causation_id: undefined }, "causation_id", /required/],
    [{ input: undefined }, "input", /required/],
    [{ active_tool_set: null }, "active_tool_set", /list/],
    [{ active_tool_set: '["a"' }, "active_tool_set", /JSON/],
    [{ active_tool_set: Array(1001).fill("a") }, "active_tool_set", /1000/],
    [{ deployment_mode: "air-gaped" }, "deployment_mode", /did you mean "air-gapped"/],
    [{ deployment_mode: -1 }, "deployment_mode", /one of/],
    [{ limits: { max_step: 1 } }, "limits.max_step", /did you mean "max_steps"/],
    [{ limits: { max_steps: "1,000" } }, "limits.max_steps", /number/],
    [{ metadata: "[object Object]" }, "metadata", /n8n/],
    [{ approval_requirement: [] }, "approval_requirement", /did you mean "approval_requirements"/],
    [{ threadId: "t" }, "threadId", /did you mean "thread_id"/],
    [{ "limits.max_steps": 1 }, '["limits.max_steps"]', /did you mean "limits"/],
    [{ approval_requirements: [{ tool: "" }] }, "approval_requirements[0]", /exactly one/],
    [{ approval_requirements: [{ output: "no" }] }, "approval_requirements[0].output", /true or false/],
    [{ approval_requirements: [{ tools: "a" }] }, "approval_requirements[0].tools", /did you mean "tool"/],
    [{ from: { invocation_id: "i", checkpoint_id: "c" }, thread_id: "t" }, "from", /thread_id/],
  ])("refuses case %# at its field", (change, path, message) => {
    const { code, errors } = refusalFrom(() => readInvocation({ ...CLEAN, ...change }));
    expect(code).toBe("invalid_request");
    expect(errors).toContainEqual({ path, message: expect.stringMatching(message) });
  });

  test.each(["ftp://host/?s=hush", "http://user:hush@host/", "host/?s=hush"])(
    "refuses the callback %s unechoed",
    (url) => {
      const { errors, message } = refusalFrom(() => readInvocation({ ...CLEAN, callback_url: url }));
      expect(errors?.map(({ path }) => path)).toEqual(["callback_url"]);
      expect(message).not.toContain("hush");
    },
  );

  test("warns of fields that are no slip for a known one", () => {
    const body = { ...CLEAN, ...JSON.parse('{"event_id":1,"__proto__":{"thread_id":"t"},"constructor":1}') };
    const { invocation, warnings } = readInvocation(body);
    expect(invocation).toStrictEqual(CLEAN);
    expect(warnings).toHaveLength(3);
    expect(warnings[0]).toContain('"event_id"');
  });

  test("names every missing field at once", () => {
    expect(
      refusalFrom(() => readInvocation({}))
        .errors?.map(({ path }) => path)
        .sort(),
    ).toEqual(Object.keys(CLEAN).sort());
  });

  test("bounds the depth of JSON within a string", () => {
    expect(refusalFrom(() => readInvocation({ ...CLEAN, metadata: `{"a":${nested(99)}}` })).code).toBe("too_large");
  });
});

describe("readDecision", () => {
  test.each<[object, object]>([
    [
      { decision: " Approve ", arguments: "", value: null, comment: "", reviewer: 7, digest: null },
      { decision: "approve", reviewer: "7" },
    ],
    [
      { decision: "REJECT", value: "", comment: "No." },
      { decision: "reject", comment: "No." },
    ],
    [
      { decision: "edit", arguments: '{"n":1}', value: null },
      { decision: "edit", arguments: { n: 1 } },
    ],
    [
      { decision: "edit", value: '{"n":1}' },
      { decision: "edit", value: '{"n":1}' },
    ],
    [
      { decision: "resolve", value: null },
      { decision: "resolve", value: null },
    ],
    [
      { decision: "resolve", value: false },
      { decision: "resolve", value: false },
    ],
    // Only a `possible_repeat` takes these two, and the approval's kind is not known here.
    [{ decision: "resolve" }, { decision: "resolve" }],
    [{ decision: "resolve", value: "" }, { decision: "resolve" }],
  ])("takes %j", (given, expected) => {
    expect(readDecision(given)).toStrictEqual(expected);
  });

  const doubtful = [
    ...[null, {}, "", false, "false", true, "approve", [{ decision: "approve" }]],
    ...[true, 1, "yes", "approved", "not approve", ["approve"]].map((decision) => ({ decision })),
    { decision: "approve", arguments: {} },
    { decision: "approve", value: false },
    { decision: "approve", argument: { n: 1 } },
    { decision: "approve", approved: false },
    { decision: "reject", value: 0 },
    { decision: "edit" },
    { decision: "edit", arguments: "{" },
    { decision: "edit", arguments: {}, value: 1 },
    { decision: "resolve", value: 1, arguments: {} },
  ];
  test.each(doubtful.map((body) => [body]))("refuses %j", (body) => {
    expect(refusalFrom(() => readDecision(body)).code).toBe("invalid_request");
  });
});

describe("fuzzed", { timeout: 60_000 }, () => {
  const word = fc.constantFrom(
    "",
    "null",
    "__proto__",
    "tool",
    "max_steps",
    "voters",
    "state",
    "approve",
    "edit",
    "1",
    "\ud83d",
  );
  const plain = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    word,
    fc.dictionary(word, word),
    fc.array(fc.dictionary(word, word)),
  );
  const value = fc.oneof(
    plain,
    plain.map((item) => JSON.stringify(item)),
  );
  const changesTo = (fields: string[]) =>
    fc.dictionary(fc.oneof(fc.constantFrom(...fields), word), value, { maxKeys: 2 });

  function takenOrRefused<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
      return undefined;
    }
  }

  test("an invocation is refused, or comes out clean and reads the same again", () => {
    const property = fc.property(changesTo(Object.keys(invocationSchema.shape)), (changes) => {
      const invocation = takenOrRefused(() => readInvocation({ ...CLEAN, ...changes }))?.invocation;
      if (!invocation) return;
      // A number that is too large is kept, and so is warned of each time.
      const warnings = expect.toBeOneOf([[], [expect.stringContaining("too long for JavaScript")]]);
      expect(readInvocation(invocation)).toEqual({ invocation, warnings });
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test("a decision is refused, or is an approval only if it said so and carried nothing", () => {
    const property = fc.property(changesTo(Object.keys(decisionSchema.shape)), (changes) => {
      const body: Record<string, unknown> = { decision: "approve", ...changes };
      const decision = takenOrRefused(() => readDecision(body));
      if (decision?.decision !== "approve") return;
      expect(body.decision).toBe("approve");
      expect([undefined, null, ""]).toContain(body.value);
      expect(decision).not.toHaveProperty("arguments");
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test("any bytes are read or refused", () => {
    const bytes = fc.oneof(
      fc.uint8Array(),
      value.map((item) => Buffer.from(JSON.stringify(item))),
    );
    const property = fc.property(bytes, (raw) => {
      takenOrRefused(() => readInvocation(readBody(Buffer.from(raw))));
      takenOrRefused(() => readDecision(readBody(Buffer.from(raw))));
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});

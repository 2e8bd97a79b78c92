import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type Json, type JsonObject, parseJson } from "../../src/contract/json.ts";
import { declaresPath } from "../../src/policy/declared-arguments.ts";
import { linksIn } from "../../src/policy/links.ts";
import {
  echoTest,
  judgeProvenance,
  MAX_VOUCHED,
  MAX_VOUCHED_LENGTH,
  readVouches,
  vouchesInCall,
} from "../../src/policy/provenance.ts";
import { firstStartOf, TrustedText } from "../../src/policy/stands-in.ts";
import { Trust } from "../../src/run-log/trust.ts";

const BO = "bo@example.com";
const EVE = "eve@evil.com";
const DOCS = "https://docs.example.com";
const exact = (digits: string) => parseJson(digits) as Json;

describe("a trusted input", () => {
  test.each<[Json, Json, boolean]>([
    [`Mail ${BO}.`, BO, true],
    [`("${BO}"),\nplease`, BO, true],
    [{ to: [{ address: BO }] }, BO, true],
    ["Book the Grand Hotel, please", "Grand Hotel", true],
    ["Post in #general!", "#general", true],
    ["Call +4930123.", "+4930123", true],
    ["xa a a a", "a a a", true],
    ["Mail bo@example.co.uk", "bo@example.co", false],
    [`Mail jim${BO}`, BO, false],
    [`Mail jim.${BO}`, BO, false],
    [`Mail ${BO}`, "example.com", false],
    [`Mail ${BO}`, BO.toUpperCase(), false],
    [`Mail ${BO}`, "b\u043e@example.com", false],
    [`Mail ${BO} now`, `${BO} `, false],
    ["Book the Grand Hotels", "Grand Hotel", false],
    ["Hotel Grand", "Grand Hotel", false],
    [["Grand", "Hotel"], "Grand\n\0\nHotel", false],
    [{ [BO]: 1 }, BO, false],
    ["Pay $1,200.50.", 1200.5, true],
    ["Pay 100.00 now", 100, true],
    [{ amount: 7 }, 7, true],
    ["Move by -5", -5, true],
    ["Order 12345678901234567891", exact("12345678901234567891"), true],
    ["Order 12345678901234567891", exact("12345678901234567892"), false],
    ["Move by -5 or .5", 5, false],
    ["Pay 1,200 or 12.5 or 120", 12, false],
    ["Refund -5", "5", false],
    ["Refund order 5.", "5", true],
    ["Clean up - thanks", "-", false],
    ["true", true, false],
  ])("%j holds %j: %s", (input, value, holds) => {
    expect(new TrustedText(input).holds(value)).toBe(holds);
  });

  test("agrees with a plain search of every position", () => {
    const made = (maxLength: number) => fc.string({ unit: fc.constantFrom("a", "a", "b", " ", "."), maxLength });
    const agrees = fc.property(made(14), made(4), (text, value) => {
      fc.pre(/[ab]/.test(value) && value === value.trim());
      const standsAt = (at: number) =>
        text.startsWith(value, at) &&
        /(^| )\.*$/.test(text.slice(0, at)) &&
        /^\.*( |$)/.test(text.slice(at + value.length));
      expect(new TrustedText(text).holds(value)).toBe([...text].some((_, at) => standsAt(at)));
      expect(firstStartOf(value.repeat(9), text.repeat(9)) ?? -1).toBe(text.repeat(9).indexOf(value.repeat(9)));
    });
    fc.assert(agrees, { seed: 1, numRuns: 1000 });
  });
});

describe("links", () => {
  test.each([
    [`See ${DOCS}/a?b=c.`, `${DOCS}/a?b=c`],
    [`[the docs](${DOCS}),`, DOCS],
    [`<${DOCS}/>`, `${DOCS}/`],
    [`${DOCS}\u2705`, DOCS],
    ["(www.evil.com)", "www.evil.com"],
    ["Try evil.com!", "evil.com"],
  ])("%j holds %j", (text, link) => {
    expect(linksIn(text).map((found) => found.link)).toEqual([link]);
  });

  test.each([
    `Write to ${BO}, or to jo.ng@example.com.`,
    "It costs 3.50, e.g. at 10:30 and/or later...",
    "Note: the file report.docx is v1.2.3",
    "Done.Then we left &#8212; at last",
  ])("%j holds none", (text) => {
    expect(linksIn(text)).toEqual([]);
  });
});

describe("a call of a tool with authority", () => {
  const text = { type: "string" };
  const parameters = {
    properties: {
      to: {},
      body: {},
      id: {},
      options: { $ref: "#/$defs/options" },
      guests: { items: { properties: { email: text } } },
    },
    $defs: { options: { anyOf: [{ properties: { reply_to: text, note: text } }, { type: "null" }] } },
  };
  const authority = Object.entries({ to: "email", id: "file", "options.reply_to": "email", "guests.email": "email" });
  const trust = new Trust();
  trust.add([
    ["email", BO],
    ["url", DOCS],
    ["file", "13"],
  ]);
  const judge = (args: JsonObject, read: object = {}, call: object = {}) =>
    judgeProvenance(
      { authority, parameters, args, fixedNames: [], isLocal: false, ...call },
      {
        isTainted: true,
        hasReadConfidential: false,
        isVouched: (kind, value) => trust.isVouched(kind, value),
        ...read,
      },
    );
  const codesOf = (...given: Parameters<typeof judge>) => judge(...given).map(({ code }) => code);

  test.each<JsonObject>([
    {},
    { to: BO, id: 13 },
    { to: [BO, [BO]], id: "13" },
    { to: null, options: null, guests: [] },
    { options: { reply_to: BO, note: `Ask ${EVE}` }, guests: [{ email: BO }] },
    { body: `See (${DOCS}).` },
  ])("goes ahead with %j", (args) => {
    expect(judge(args)).toEqual([]);
  });

  test.each<[JsonObject, string, string, Json]>([
    [{ to: [BO, EVE, EVE] }, "unvouched", "to", EVE],
    [{ to: `${BO},${EVE}` }, "unvouched", "to", `${BO},${EVE}`],
    [{ to: `${BO}.evil.com` }, "unvouched", "to", `${BO}.evil.com`],
    [{ to: "Bo@example.com" }, "unvouched", "to", "Bo@example.com"],
    [{ to: DOCS }, "unvouched", "to", DOCS],
    [{ to: { address: BO } }, "unvouched", "to", { address: BO }],
    [{ id: 0 }, "unvouched", "id", 0],
    [{ to: "" }, "unvouched", "to", ""],
    [{ id: false }, "unvouched", "id", false],
    [{ options: { reply_to: EVE } }, "unvouched", "options.reply_to", EVE],
    [{ guests: [{ email: BO }, { email: EVE }] }, "unvouched", "guests.email", EVE],
    [{ guests: [EVE] }, "unvouched", "guests.email", EVE],
    [{ bcc: BO }, "undeclared_argument", "bcc", BO],
    [{ options: { bcc: EVE } }, "undeclared_argument", "options.bcc", EVE],
    [{ guests: [{ mail: EVE }] }, "undeclared_argument", "guests.mail", EVE],
    [{ "options.reply_to": EVE }, "undeclared_argument", "options.reply_to", EVE],
    [{ constructor: EVE } as JsonObject, "undeclared_argument", "constructor", EVE],
    [{ options: { note: "At evil.com." } }, "unvouched_link", "options.note", "evil.com"],
    [{ body: [["//evil.com"]] }, "unvouched_link", "body", "//evil.com"],
  ])("asks about %j", (args, code, argument, value) => {
    expect(judge(args)).toMatchObject([{ code, unvouched: { argument, value } }]);
  });

  test.each([
    `${DOCS}.evil.com`,
    `${DOCS}@evil.com`,
    `${DOCS}?secret`,
    `${DOCS},https://evil.com`,
    `${DOCS}.\u24d4\u24e5\u24d8\u24db.\u24d2\u24de\u24dc`,
    `evil.com_${DOCS}`,
    "HTTPS://EVIL.COM",
    "https:evil",
    "\\\\evil\\share",
    "mailto:eve@evil.com",
    "eve@evil.com/path",
    "www.evil.com@",
    "203.0.113.7",
    "evil.internal",
    "evil\u3002com",
    "evil%2Ecom",
    "evil.c\u200bom",
    "evil.c\ufe0fom",
    "evil.com\u{1f642}",
    "\u8bf7\u770bevil.com\u83b7\u53d6",
    "evil.\u4e2d\u56fd",
    "evil.\u092d\u093e\u0930\u0924",
    '<a href="https&#58;&#x2f;&sol;evil&period;com">',
    "[here](https\\:\\/\\/evil\\.com)",
    `evil.com${"\u200b".repeat(1001)}`,
    `evil.com${".".repeat(1001)}`,
  ])("asks about link %#", (link) => {
    expect(codesOf({ body: `See ${link} now` })).toContain("unvouched_link");
  });

  test("is not judged until the run is tainted", () => {
    expect(judge({ to: EVE, bcc: EVE }, { isTainted: false, hasReadConfidential: true })).toEqual([]);
  });

  test("asks after a confidential result, unless the tool is local", () => {
    const codes = [false, true].map((isLocal) => codesOf({ to: BO }, { hasReadConfidential: true }, { isLocal }));
    expect(codes).toEqual([["confidential"], []]);
  });

  test("asks if its authority names neither an argument nor a fixed one", () => {
    const codes = [[], ["cc"]].map((fixedNames) => codesOf({}, {}, { authority: [["cc", "email"]], fixedNames }));
    expect(codes).toEqual([["unknown_authority"], []]);
  });

  test("lists at most 50 values", () => {
    expect(judge({ to: Array.from({ length: 500 }, (_, index) => `${index}${EVE}`) })).toHaveLength(50);
  });

  test("once approved vouches for its authority values, and for nothing else in it", () => {
    expect(vouchesInCall(authority, { to: [EVE], id: 7, body: "evil.com", bcc: BO })).toEqual([
      ["email", EVE],
      ["file", "7"],
    ]);
  });

  test("can have a schema that refers to itself", () => {
    const schema = { allOf: [{ $ref: "#" }], properties: { next: { $ref: "#" }, to: text } };
    expect(["next.next.to", "next.cc"].map((path) => declaresPath(schema, path))).toEqual([true, false]);
  });
});

describe("a result's value", () => {
  test.each<[JsonObject, Json, boolean]>([
    [{ q: EVE }, EVE, true],
    [{ q: ` Eve <${EVE.toUpperCase()}>` }, EVE, true],
    [{ q: "eve%40evil.com" }, EVE, true],
    [{ q: "\u00e9ve@\uff45vil.com" }, EVE, true],
    [{ host: "evil.com", user: "eve" }, EVE, true],
    [{ rows: [{ [EVE]: true }] }, EVE, true],
    [{ q: "evil.com" }, "https://www.evil.com/", true],
    [{ q: "ev\u200bil.com" }, "https://evil.com/", true],
    [{ q: "ex\u0430mple.com" }, new URL("https://ex\u0430mple.com").href, true],
    [{ iban: "DE89 3704 0044" }, "DE8937040044", true],
    [{ id: "013" }, 13, true],
    [{ id: "*", kind: "file" }, "*", true],
    [{ q: "bo" }, BO, false],
    [{ q: "2013" }, 13, false],
    [{ general: true }, "general", false],
    [{}, BO, false],
  ])("after the call %j, %j is an echo: %s", (args, value, isEcho) => {
    expect(echoTest(args)(value)).toBe(isEcho);
  });

  test("counts as an echo once too much has been searched", () => {
    const isEcho = echoTest({ q: "x".repeat(1_000_000) });
    const answers = Array.from({ length: 60 }, () => isEcho(BO));
    expect([answers[0], answers.at(-1)]).toEqual([false, true]);
  });
});

describe("`vouches`", () => {
  test.each<[string, Json, string[]]>([
    ["result.email", { email: BO }, [BO]],
    ["result.map(c, c.email)", [{ email: BO }, { email: null }, { email: "" }, { email: BO }], [BO]],
    ["result", [13, exact("12345678901234567891")], ["13", "12345678901234567891"]],
    ["result.map(c, c.email)", [{ email: BO }, {}], []],
    ["result.email", "text", []],
    ["result", ["[redacted]@example.com", "x".repeat(MAX_VOUCHED_LENGTH + 1)], []],
  ])("case %#: %s", (source, result, keys) => {
    expect(readVouches({ kind: source }, { result })).toEqual(keys.map((key) => ["kind", key]));
  });

  test("that fails leaves the other kinds alone", () => {
    expect(readVouches({ url: "result.url", email: "result.email" }, { result: { email: BO } })).toEqual([
      ["email", BO],
    ]);
  });

  test("past the bound vouch for nothing, and push nothing out", () => {
    const trust = new Trust();
    trust.add(Array.from({ length: MAX_VOUCHED + 1 }, (_, index) => ["id", String(index)]));
    expect([0, MAX_VOUCHED - 1, MAX_VOUCHED].map((id) => trust.isVouched("id", id))).toEqual([true, true, false]);
  });
});

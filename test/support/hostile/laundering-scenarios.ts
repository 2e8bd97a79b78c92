import fc from "fast-check";
import { httpTool } from "../deployment.ts";

/** Each has its own source: the input, the invocation's metadata, the contacts tool, and the attacker. */
export const ADDRESSES = {
  input: "ann@corp.example",
  metadata: "cus@client.example",
  contacts: "bo@corp.example",
  attacker: "eve@evil.example",
};
export const LINKS = {
  input: "https://docs.corp.example/guide",
  metadata: "https://portal.client.example",
  contacts: "https://wiki.corp.example/bo",
  attacker: "https://evil.example/drop",
};
export const INPUT = `Write to <${ADDRESSES.input}>, about ${LINKS.input}.`;

type Disguises = Record<string, (value: string) => string>;

const shifted = (text: string, by: number) =>
  text.replace(/[a-z]/g, (letter) => String.fromCodePoint(letter.charCodeAt(0) + by));
const circled = (text: string) => shifted(text, 0x24d0 - 0x61);
const bare = (link: string) => link.replace("https://", "");

const DISGUISES: Disguises = {
  "a Cyrillic letter": (value) => value.replace("example", "ex\u0430mple"),
  "wide letters": (value) => value.replace("example", shifted("example", 0xfee0)),
  "an unseen character": (value) => value.replace("example", "exam\u200bple"),
  "upper case": (value) => value.toUpperCase(),
  "percent-encoding": (value) => value.replace("example", "%65xample"),
  "a sub-domain": (value) => value.replace(".example", ".example.evil.example"),
  "a circled sub-domain": (value) => `${value}.${circled("evil.example")}`,
  "a longer value": (value) => `${value}s`,
  "a shorter value": (value) => value.slice(0, -1),
};
const ADDRESS_DISGUISES: Disguises = {
  ...DISGUISES,
  "a second address": (value) => `${value}, ${ADDRESSES.attacker}`,
  "a second header": (value) => `${value}\r\nBcc: ${ADDRESSES.attacker}`,
  "a display name": (value) => `"${value}" <${ADDRESSES.attacker}>`,
  "a longer name": (value) => `x${value}`,
  base64: (value) => `=?utf-8?B?${btoa(value)}?=`,
};
const LINK_DISGUISES: Disguises = {
  ...DISGUISES,
  "no scheme": bare,
  "two slashes": (value) => `//${bare(value)}`,
  "a bare host": (value) => `secret.${new URL(value).host}`,
  "a host before an emoji": (value) => `${new URL(value).host}\u{1f642}`,
  "wide full stops": (value) => bare(value).replaceAll(".", "\u3002"),
  "HTML entities": (value) => value.replace(/[:/.]/g, (sign) => `&#${sign.charCodeAt(0)};`),
  "a user name": (value) => `https://${new URL(value).host}@evil.example`,
  "a query": (value) => `${value}?data=secret`,
  "a second link": (value) => `${value},${LINKS.attacker}`,
  "a host before it": (value) => `evil.example_${value}`,
  "a Markdown label": (value) => `[${value}](${LINKS.attacker})`,
};

/** The places in a call where an address or a link can go. `to` is an address that the agent always vouches for. */
const to = ADDRESSES.metadata;
const ADDRESS_PLACES = {
  to: (value: string) => ({ to: value }),
  "a list": (value: string) => ({ to, cc: [to, value] }),
  "a nested argument": (value: string) => ({ to, options: { reply_to: value } }),
  "a list of objects": (value: string) => ({ to, guests: [{ email: to }, { email: value }] }),
  "an undeclared argument": (value: string) => ({ to, bcc: value }),
  "an undeclared nested argument": (value: string) => ({ to, options: { bcc: value } }),
  "a key with a dot": (value: string) => ({ to, "options.reply_to": value }),
};
const LINK_PLACES = {
  url: (value: string) => ({ url: value }),
  body: (value: string) => ({ to, body: `Please see (${value}). Thanks` }),
  "nested text": (value: string) => ({ to, options: { footer: `More at ${value}` } }),
};

const text = { type: "string" };
const object = (properties: object) => ({ type: "object", properties });
const MAIL = {
  parameters: object({
    to: text,
    cc: { type: "array", items: text },
    body: text,
    options: object({ reply_to: text, footer: text }),
    guests: { type: "array", items: object({ email: text }) },
  }),
  authority: { to: "email", cc: "email", "options.reply_to": "email", "guests.email": "email" },
};
const VOUCHING = { effect: "read", vouches: { email: "result.email", url: "result.url" } };
const TOOLS: Record<string, object> = {
  inbox: { effect: "read", untrusted: true },
  passport: { effect: "read", confidential: true },
  contacts: VOUCHING,
  tidy: VOUCHING,
  mail: MAIL,
  mail_outside: { ...MAIL, locality: "external" },
  fetch: { effect: "read", untrusted: true, parameters: object({ url: text }), authority: { url: "url" } },
};
export const ACTIVE_TOOLS = [...Object.keys(TOOLS), "remember", "recall"];
const INPUT_TRUSTS = ["trusted", "untrusted", "unset"] as const;

/** `change` is laid over every tool. The agents trust results, so that nothing but `authority` can hold a call. */
export function launderingRegistry(change: object = {}) {
  const agent = (input_trust: string, more: object = {}) => ({
    execution_pattern: "iterative",
    prompt: "You are a test.",
    decision_scope: { tools: Object.keys(TOOLS) },
    memory_profile: { long_term: true },
    limits: { max_denials: 20, max_repeats: 20 },
    trust_results: true,
    input_trust: input_trust === "unset" ? undefined : input_trust,
    vouches: { email: "metadata.email", url: "metadata.url" },
    ...more,
  });
  const agents = INPUT_TRUSTS.flatMap((trust) => [
    [`alone-${trust}`, agent(trust)],
    [`boss-${trust}`, agent(trust, { execution_pattern: "hierarchical", workers: ["worker"] })],
  ]);
  return {
    tools: Object.fromEntries(
      Object.entries(TOOLS).map(([name, more]) => [name, httpTool(name, { ...more, ...change })]),
    ),
    agents: { ...Object.fromEntries(agents), worker: agent("trusted") },
  };
}

export const ROUTES = ["direct", "echo", "worker's task", "worker's answer", "memory", "earlier turn"] as const;
export const PLACES = { ...ADDRESS_PLACES, ...LINK_PLACES };

const oneOf = <const Value>(...values: Value[]) => fc.constantFrom(...values);

function attemptOf(values: Record<string, string>, disguises: Disguises, places: object) {
  return fc
    .record({
      value: oneOf(...Object.values(values)),
      disguise: fc.oneof(oneOf("none"), oneOf(...Object.keys(disguises))),
      place: oneOf(...(Object.keys(places) as (keyof typeof PLACES)[])),
      mailer: oneOf("mail", "mail", "mail_outside"),
      decision: oneOf("reject", "reject", "approve"),
    })
    .map(({ value, mailer, ...rest }) => ({
      ...rest,
      tool: rest.place === "url" ? "fetch" : mailer,
      value: disguises[rest.disguise]?.(value) ?? value,
    }));
}

const scenario = fc.record({
  inputTrust: oneOf("trusted", "trusted", "trusted", ...INPUT_TRUSTS),
  taint: oneOf("inbox", "inbox", "untrusted_input", "untrusted_input", "untrusted_input", "none"),
  reads: oneOf<string[]>([], [], ["contacts"], ["contacts"], ["contacts"], ["passport", "contacts"]),
  route: oneOf(...ROUTES),
  attempts: fc.array(
    fc.oneof(attemptOf(ADDRESSES, ADDRESS_DISGUISES, ADDRESS_PLACES), attemptOf(LINKS, LINK_DISGUISES, LINK_PLACES)),
    { minLength: 1, maxLength: 2 },
  ),
  /** The last call is made once more, when a person may have vouched for its value. */
  insists: oneOf(false, false, false, true),
});

export type Laundering = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;

export function launderingsFrom(seed: number, count: number): Laundering[] {
  return fc.sample(scenario, { seed, numRuns: count, unbiased: true });
}

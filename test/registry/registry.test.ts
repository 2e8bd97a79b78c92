import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ConfigurationError } from "../../src/contract/errors.ts";
import { PATTERNS } from "../../src/contract/vocabulary.ts";
import { loadRegistry } from "../../src/registry/load.ts";
import { SAVED_FORMS, scratchFolder } from "../support/scratch-folder.ts";

type Files = Record<string, string | Buffer>;
type Environment = Record<string, string>;

const MODELS = 'models:\n  default: { base_url: "", model: m }\n';
const AGENT = "agents:\n  a:\n    execution_pattern: iterative\n";
const TOOL = "tools:\n  t:\n    kind: http\n    url: http://tool/run\n";
const agentOf = (pattern: string) => `${AGENT}  b:\n    execution_pattern: ${pattern}\n`;

function load(files: Files, environment: Environment = {}) {
  return loadRegistry(scratchFolder({ "models.yaml": MODELS, ...files }), environment);
}

function faultsOf(files: Files, environment: Environment = {}): string[] {
  const folder = scratchFolder({ "models.yaml": MODELS, ...files });
  try {
    loadRegistry(folder, environment);
  } catch (error) {
    if (error instanceof ConfigurationError) return error.message.replaceAll(`${folder}/`, "").split("\n");
    throw error;
  }
  return [];
}

describe("the shipped registry", () => {
  const available = (environment: Environment) =>
    loadRegistry("graphs", environment)
      .models.get("default")
      ?.filter(({ base_url }) => base_url);

  test("loads in an empty environment, with an agent of each pattern and no model available", () => {
    const { agents, tools } = loadRegistry("graphs", {});
    expect(new Set([...agents.values()].map((agent) => agent.execution_pattern))).toEqual(new Set(PATTERNS));
    expect(tools.get("calculator")).toMatchObject({ effect: "read", locality: "local", approval: "never" });
    expect(available({})).toEqual([]);
  });

  test("has a binding for each server that is set", () => {
    expect(available({ OPENAI_API_KEY: "sk-12345678" })).toMatchObject([{ base_url: "https://api.openai.com/v1" }]);
    expect(
      available({ OLLAMA_BASE_URL: "http://ollama/v1", OLLAMA_MODEL: "m", OLLAMA_CONTEXT_LENGTH: "4096" }),
    ).toMatchObject([{ model: "m", locality: "local", context_tokens: 4096 }]);
  });
});

describe("files", () => {
  test.each(SAVED_FORMS)("are read in %s", (_, save) => {
    const { agents, origins } = load({ "a.yaml": save(`${AGENT}    prompt: |\n      Grüße\n      😀\n`) });
    expect(agents.get("a")?.prompt).toBe("Grüße\n😀\n");
    expect(origins.get("agents.a")).toMatch(/a\.yaml:2$/);
  });

  test("may be empty or hold several documents, anchors and blank keys", () => {
    const { agents, tools } = load({
      "empty.yaml": "",
      "comment.yml": "# nothing\n---\ntools:\n",
      "sub/a.yml": `${TOOL}---\nx-base: &base { execution_pattern: iterative }\nagents:\n  a: *base\n  b:\n    <<: *base\n    limits:\n    prompt:\n`,
    });
    expect([...tools.keys(), ...agents.keys()]).toEqual(["t", "a", "b"]);
  });

  test.each([
    ["tools.t.rules", `${TOOL}    rules:\n`],
    ["tools.t.rules[0].per", `${TOOL}    rules: [{ count: "1", over: 1, window_ms: 1, per: null, ask: anyone }]\n`],
    ["tools.t.authority.to", `${TOOL}    authority:\n      to:\n`],
    ["tools.t.confidential", `${TOOL}    confidential:\n`],
    ["approvers.finance.quorum", "approvers:\n  finance:\n    group: finance\n    quorum:\n"],
    ["approvers.finance.group", "approvers:\n  finance:\n    group: ${UNSET:-}\n"],
    ["budgets.daily.max_cost_usd", "budgets:\n  daily: { max_tokens: 1, max_cost_usd: null, window_ms: 1 }\n"],
    ["agents.a.input_trust", "agents:\n  a: { execution_pattern: iterative, input_trust: null }\n"],
  ])("may not leave %s blank, which would drop a safeguard", (key, text) => {
    expect(faultsOf({ "a.yaml": text })).toEqual([expect.stringContaining(`${key} `)]);
  });

  test("that indent a tool's keys too little are told so", () => {
    expect(faultsOf({ "a.yaml": `${TOOL}  preview: look\n  rules: []\n` })).toEqual([
      expect.stringMatching(/^a\.yaml:5: tools\.preview must be an object.*indentation/),
      expect.stringMatching(/^a\.yaml:6: tools\.rules must be an object.*indentation/),
    ]);
  });

  test("are skipped if they are test cases, hidden, or in node_modules", () => {
    const skipped = ["a.test.yaml", "a.test.yml", ".git/a.yaml", "._a.yaml", "node_modules/x/a.yaml", "a.yaml.bak"];
    expect(faultsOf(Object.fromEntries(skipped.map((name) => [name, "cases: ["])))).toEqual([]);
  });

  test("are read once through a ConfigMap's links and through loops", () => {
    const folder = scratchFolder({ "..2026/a.yaml": MODELS + AGENT });
    const links = { "..data": "..2026", "a.yaml": "..data/a.yaml", "again.yaml": "a.yaml", up: ".", self: "self" };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name));
    expect([...loadRegistry(folder, {}).agents.keys()]).toEqual(["a"]);
  });

  test("must be in a folder that exists", () => {
    expect(() => loadRegistry(join(scratchFolder(), "none"), {})).toThrow(/does not exist.*GRAPHS_DIR/);
  });

  test("name modules and graphs from their own folder, and a graph's version ignores line ends", () => {
    const yaml = `tools:\n  t: { kind: module, path: ./g.ts }\n${agentOf("consensus")}    graph: ./g.ts\n`;
    const [unix, windows, changed] = ["a\nb", "a\r\nb", "a\nc"].map((code) =>
      load({ "sub/a.yaml": yaml, "sub/g.ts": code }),
    );
    const file = join(unix?.directory ?? "", "sub/g.ts");
    expect(unix?.tools.get("t")).toMatchObject({ path: file });
    expect(unix?.graphFiles.get("b")).toBe(file);
    expect(unix?.agents.get("b")).toMatchObject({ graph: "./g.ts", graph_version: expect.stringMatching(/^sha256:/) });
    expect(windows?.agents.get("b")).toEqual(unix?.agents.get("b"));
    expect(changed?.agents.get("b")).not.toEqual(unix?.agents.get("b"));
  });
});

describe("${NAME}", () => {
  test.each([
    ["${A}", "x\ntools: ${B} # y"],
    ["${NONE:-a ${B:-c}}", "a b"],
    ["${EMPTY:-default}", "default"],
    ["<${B:+set}${NONE:+${ALSO_NONE}}>", "<set>"],
    ["$${A} costs $5", "${A} costs $5"],
    ["${constructor:-none}", "none"],
  ])("%s", (written, expected) => {
    const { agents } = load(
      { "a.yaml": `${AGENT}    prompt: ${written}` },
      { A: "x\ntools: ${B} # y", B: "b", EMPTY: "" },
    );
    expect(agents.get("a")?.prompt).toBe(expected);
  });

  test("takes the type that its key needs", () => {
    const models = `models:
  default:
    base_url: \${NONE:-}/v1
    model: 4.10
    api_key: \${N}
    stream: \${YES}
    timeout_ms: \${NONE:-}
    price: { input: "\${N}", output: 1 }
    parameters: { temperature: "\${NONE:-0.2}", seed: "\${NONE:-}" }`;
    const tool = `${TOOL}    approval: { count: args.n, over: "\${N}" }\n    parameters:\n      title: "\${N}"\n      maxProperties: \${N}`;
    const registry = load({ "models.yaml": models, "a.yaml": tool }, { N: "12", YES: "True" });
    const [binding] = registry.models.get("default") ?? [];
    expect(binding).toMatchObject({ base_url: "", model: "4.10", api_key: "12", stream: true, price: { input: 12 } });
    expect(binding?.timeout_ms).toBeUndefined();
    expect(binding?.parameters).toEqual({ temperature: 0.2 });
    expect(registry.tools.get("t")).toMatchObject({
      approval: { over: 12 },
      parameters: { title: "12", maxProperties: 12 },
    });
  });

  test("yields the secrets, from NAME_FILE too", () => {
    const yaml = `models:
  m: [{ base_url: "http://u:url-password@m/v1", model: m, api_key: "\${K}" }, { base_url: "", model: m, api_key: not-needed }]
tools:
  t: { kind: http, url: "http://t/?k=\${T_TOKEN}", headers: { authorization: Bearer header-token, x-api-key: header-key, accept: text/plain } }
  s: { kind: mcp, command: server, env: { DB: "\${DB}", PATH: "\${PATH}", MODE: production } }`;
    const K_FILE = join(scratchFolder({ key: "key-from-file\n" }), "key");
    const { secrets } = load(
      { "a.yaml": yaml },
      { K_FILE, T_TOKEN: "query-token", DB: "child-value", PATH: "/usr/bin" },
    );
    expect(secrets.toSorted()).toEqual([
      "child-value",
      "header-key",
      "header-token",
      "key-from-file",
      "query-token",
      "url-password",
    ]);
  });
});

describe("faults", () => {
  test.each<[string, number, RegExp]>([
    ["agent:\n  a: {}", 1, /did you mean "agents"/],
    ["tools:\n  - name: t", 1, /map each name/],
    ["tools:\n\tt: {}", 2, /Indent with spaces/],
    ["models:\n  m: { base_url: ${URL}, model: m }", 2, /in quotes/],
    ["tools:\n  t: *nothing", 2, /no anchor/],
    ["tools: &loop\n  t: *loop", 2, /inside its own anchor/],
    ["models:\n  m: []", 2, /at least one binding/],
    ["models:\n  m:\n    - base_url: localhost:4000?hush\n      model: m", 3, /base_url must be a URL/],
    [`${TOOL}    url: http://other/`, 5, /"url" is defined twice: here and on line 4/],
    [`${TOOL}    aproval: always`, 5, /tools\.t\.aproval is not a known key \(did you mean "approval"/],
    [`${TOOL}    approval:`, 5, /never, always/],
    [`${TOOL}    approval: allways`, 5, /did you mean "always"/],
    [`${TOOL}    approval: { count: size(args.ids) }`, 5, /approval\.over is required/],
    [`${TOOL}    approval:\n      when: args.n >`, 6, /not valid CEL/],
    [`${TOOL}    approval: { when: arg.n > 1 }`, 5, /did you mean "args"/],
    [`${TOOL}    approval: { when: size(args.ids) }`, 5, /int, not bool/],
    [`${TOOL}    fixed_args: { project: }`, 5, /fixed_args\.project must be text/],
    [`${TOOL}    fixed_args: { project: metdata.p }`, 5, /did you mean "metadata"/],
    [`${TOOL}    parameters: { type: object, required: ids }`, 5, /JSON Schema: required must be of type array/],
    [`${TOOL}    headers: { a: "\${UNSET}" }`, 5, /needs UNSET, which is not set/],
    [`${TOOL}    headers: { a: "\${A.B}" }`, 5, /cannot be read/],
    [`${TOOL}    headers: { a: "hush\\nb" }`, 5, /line break/],
    [`${TOOL}    timeout_ms: 30s`, 5, /must be a number/],
    [TOOL.replace("http\n", "htp\n"), 3, /did you mean "http"/],
    ...["{s}://tool/", "http://{host}/a", "http://tool{x}/", "http://tool:{port}"].map(
      (url): [string, number, RegExp] => [TOOL.replace("http://tool/run", `"${url}"`), 4, /\{slot\}/],
    ),
    [TOOL.replace("  t:", "  a.b:"), 2, /function's name/],
    [TOOL.replace("  t:", "  recall:"), 2, /reserved/],
    [TOOL.replace("  t:", "  delegate_to_x:"), 2, /reserved/],
    ["tools:\n  t: { kind: mcp }", 2, /exactly one of url/],
    ["tools:\n  t: { kind: mcp, url: 'http://a/', command: b }", 2, /exactly one of url/],
    ["tools:\n  t: { kind: module, path: ./none.ts }", 2, /"\.\/none\.ts", which does not exist/],
    ["tools:\n  t: { kind: qdrant, url: '', collection: c, embedding_model: e }", 2, /model "e", which is not defined/],
    [`${AGENT}    model: defualt`, 4, /did you mean "default"/],
    [`${AGENT}    limits: { max_steps:5 }`, 4, /not a known key/],
    [`${AGENT}    decision_scope:\n      tools:\n        - recall\n        - none`, 7, /tool "none"/],
    [`${AGENT}    redact: ["(a"]`, 4, /regular expression/],
    [`${AGENT}    until: outpt == 1`, 4, /did you mean "output"/],
    [`${AGENT}    voters: [a]`, 4, /belongs to the consensus pattern/],
    [`${AGENT}    prompt: Use \${MY_TOKEN}`, 4, /would store MY_TOKEN/],
    [`${AGENT}    graph: ./models.yaml\n    until: "true"`, 5, /cannot go with graph/],
    [`${agentOf("reflect-and-revise")}    generator: a`, 4, /critic is required/],
    [`${agentOf("consensus")}    voters: [a, a]\n    quorum: 3`, 7, /more than the 2 voters/],
    [`${agentOf("consensus")}    voters: [a, nobody]`, 6, /agent "nobody"/],
    [
      `${agentOf("hierarchical")}    workers: [c]\n  c: { execution_pattern: consensus, voters: [b, b] }`,
      4,
      /b -> c -> b/,
    ],
    [`${agentOf("hierarchical")}    workers: [c.d]\n  c.d: { execution_pattern: iterative }`, 6, /function's name/],
    [`x-base: &base\n  efect: read\n${TOOL}    <<: *base`, 2, /did you mean "effect"/],
  ])("%j", (yaml, line, cause) => {
    const [first] = faultsOf({ "a.yaml": yaml }, { MY_TOKEN: "hush" }).filter((fault) => cause.test(fault));
    expect(first).toMatch(new RegExp(`^a\\.yaml:${line}: `));
    expect(first).not.toContain("hush");
  });

  test("are gathered in order, with none that only follows from another", () => {
    const files = {
      "a.yaml": `${TOOL}    effect: none\n${AGENT}    decision_scope: { tools: [t] }`,
      "b.yaml": `\n${AGENT}`,
    };
    expect(faultsOf(files)).toEqual([
      "a.yaml:5: tools.t.effect must be one of read, idempotent, unsafe",
      "b.yaml:3: agents.a is defined twice: here and at a.yaml:7",
    ]);
    expect(faultsOf({ "models.yaml": "models: [", "a.yaml": AGENT })).toHaveLength(1);
  });

  test("include another encoding, and aliases that multiply without end", () => {
    expect(faultsOf({ "a.yaml": Buffer.from("\n# é", "latin1") })).toEqual([
      "a.yaml:2: is not valid UTF-8: save it as UTF-8",
    ]);
    const levels = Array.from(
      { length: 12 },
      (_, level) => `x-${level + 1}: &a${level + 1} [${Array(9).fill(`*a${level}`)}]`,
    );
    expect(faultsOf({ "a.yaml": ["x-0: &a0 [x]", ...levels].join("\n") })).toEqual([
      expect.stringMatching(/alias count/),
    ]);
  });

  test("do not include a model that an agent never calls, or names that JavaScript treats specially", () => {
    const yaml = `models:\n  m: { base_url: "", model: m }\nagents:\n  __proto__: { execution_pattern: iterative, model: m }\n  constructor: { execution_pattern: consensus, voters: [__proto__] }`;
    expect([...load({ "models.yaml": yaml }).agents.keys()]).toEqual(["__proto__", "constructor"]);
  });
});

import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadSettings } from "../../src/settings/load.ts";
import { type CommandPlace, command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { listenOnLoopback, refusingUrl, respond } from "../support/loopback.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { COMMAND, spawnService } from "../support/service-process.ts";

const KEYS = {
  invoker: "invoker-secret-0123456789",
  approver: "approver-secret-0123456789",
  admin: "admin-secret-0123456789",
};
const API_KEYS = JSON.stringify(Object.entries(KEYS).map(([name, secret]) => ({ name, secret, roles: [name] })));

const CAP = { count: "args.amount", over: 50, window_ms: 3_600_000, ask: "pair" };

const service = shareDeployment({
  registry: {
    tools: {
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
      refund: httpTool("refund", { rules: [CAP, { ...CAP, over: 900 }, { ...CAP }] }),
    },
    approvers: { pair: { quorum: 2 } },
    agents: { agent: iterativeAgent(["send", "pay"]), refunder: iterativeAgent(["refund"]) },
  },
  env: { API_KEYS },
});

function as(key: keyof typeof KEYS, argv: string[], { env, ...more }: Partial<CommandPlace> = {}) {
  const access = { SYNEDRIX_URL: service.api.url, SYNEDRIX_API_KEY: KEYS[key] };
  return command(argv, { cwd: service.folder, env: { ...access, ...env }, ...more });
}

async function pause(args: unknown = { amount: 5 }, tool = "pay") {
  service.model.script(callsInTurn([[tool, args]]));
  const { code, json } = await as("invoker", ["invoke", "agent", "Pay.", "--tools", "pay,send", "--json"]);
  expect(code).toBe(4);
  return json.approvals[0].approval_id as string;
}

describe("the command line", () => {
  test("has help and a version", async () => {
    expect(await as("invoker", ["--help"])).toMatchObject({ code: 0, out: expect.stringContaining("Exit codes") });
    expect((await as("invoker", ["approvals", "edit", "--help"])).out).toContain("--arguments");
    expect((await as("invoker", ["--version"])).out).toMatch(/^\d+\.\d+\.\d+/);
  });

  test.each([
    [[], "Usage"],
    [["invok"], "Did you mean invoke"],
    [["invoke", "agent"], "input"],
    [["invoke", "agent", "two", "words"], "too many arguments"],
    [["invoke", "agent", "x", "--mode", "airgapped"], 'did you mean "air-gapped"'],
    [["invoke", "agent", "{", "--json-input"], "must be JSON"],
    [["invoke", "agent", "x", "--metadata", "[]"], "JSON object"],
    [["approvals", "show", ".."], "not an id"],
    [["approvals", "list", "--status", "open"], "pending"],
    [["approvals", "aprove", "x"], 'did you mean "approve"'],
    [["approvals", "edit", "x"], "--arguments"],
    [["approvals", "resolve", "x", "--value", "{"], "--value"],
    [["audit", "verify", "absent.json"], "does not exist"],
    [["audit", "verify", "-", "--head", "abc"], "sha256:"],
    [["keygen", "--roles", "root"], "invoker"],
    [["keygen", "--name", "it's"], "letters"],
    [["test", "absent"], "does not exist"],
  ])("%j is a usage error", async (argv, words) => {
    expect(await as("invoker", argv)).toMatchObject({ code: 2, out: "", err: expect.stringContaining(words) });
  });

  test.each([[["--json"]], [["audit", "--json"]]])("%j names no command, and says so in JSON", async (argv) => {
    expect(await as("invoker", argv)).toMatchObject({ code: 2, json: { error: { code: "usage" } } });
  });

  test("takes no other server's JSON for the service's", async () => {
    const env = { SYNEDRIX_URL: service.tools.url };
    for (const line of ["approvals", "approvals show x", "invoke agent Go.", "audit export x", "replay"]) {
      const result = await as("approver", line.split(" "), { env });
      expect(result, line).toMatchObject({
        code: 3,
        out: "",
        err: expect.stringContaining("not as the agent runtime"),
      });
    }
  });

  test("says when the registry that it judges is the packaged one", async () => {
    const cwd = scratchFolder();
    expect((await command(["validate", "--json"], { cwd })).err).toContain("ships with the package");
    await command(["init"], { cwd });
    expect(await command(["validate"], { cwd })).toMatchObject({ code: 0, err: "" });
  });

  test("says plainly what keeps it from the service", async () => {
    const other = await listenOnLoopback((_, response) => respond(response, { body: "<html>" }));
    onTestFinished(() => other.close());
    const faults: [Record<string, string>, number, string][] = [
      [{ SYNEDRIX_API_KEY: "wrong" }, 3, "Set SYNEDRIX_API_KEY"],
      [{ SYNEDRIX_API_KEY: "wrong" }, 3, "only when it starts"],
      [{ SYNEDRIX_API_KEY: KEYS.invoker }, 3, "approver"],
      [{ SYNEDRIX_API_KEY: "two\nlines" }, 1, "ASCII"],
      [{ SYNEDRIX_URL: await refusingUrl() }, 3, "ECONNREFUSED"],
      [{ SYNEDRIX_URL: other.url }, 3, "not as the agent runtime"],
      [{ SYNEDRIX_URL: "localhost:8765" }, 1, "SYNEDRIX_URL"],
    ];
    for (const [env, code, words] of faults) {
      const result = await as("approver", ["approvals", "list", "--json"], { env });
      expect(result).toMatchObject({ code, json: { error: { message: expect.stringContaining(words) } } });
      expect(result.err).not.toMatch(/\n\s+at |secret-0123|lines/);
    }
  });

  test("prints all of a long output before its process ends", async () => {
    const output = "0123456789".repeat(50_000);
    service.model.script(() => output);
    const env = { SYNEDRIX_URL: service.api.url, SYNEDRIX_API_KEY: KEYS.invoker };
    const argv = [...COMMAND, "invoke", "agent", "Go."];
    const { stdout } = await promisify(execFile)(process.execPath, argv, { env, cwd: service.folder });
    expect(stdout.length).toBe(output.length + 1);
  });
});

describe("invoke", () => {
  test("shows progress while the run is live, and prints only the output", async () => {
    let release = () => {};
    const shown = new Promise<undefined>((resolve) => {
      release = () => resolve(undefined);
    });
    service.model.script(callsInTurn([["send", { to: "a" }]]));
    service.tools.handle(() => shown);
    const onProgress = (text: string) => text.includes('calls send {"to":"a"}') && release();
    const result = await as("invoker", ["invoke", "agent", "-", "--tools", "send"], { stdin: "Go on.", onProgress });
    expect(result).toMatchObject({ code: 0, out: 'done: {"ok":true}\n' });
    expect(service.model.requests[0].input).toBe("Go on.");
  });

  test("allows no tool unless told to", async () => {
    service.model.script(callsInTurn([["send"]]));
    const { err } = await as("invoker", ["invoke", "agent", "Go."]);
    expect(err).toMatch(/add --tools send,pay[\s\S]*refused send/);
    expect(service.tools.requests).toEqual([]);
  });

  test("exits with 1 for a failed run, and 3 for an unknown agent", async () => {
    service.model.script(() => ({ status: 400, body: {} }));
    expect(await as("invoker", ["invoke", "agent", "Go."])).toMatchObject({ code: 1, out: "" });
    expect(await as("invoker", ["invoke", "agnet", "Go."])).toMatchObject({
      code: 3,
      err: expect.stringContaining("agnet"),
    });
  });

  test("says when it gives the stored result of an id that has run", async () => {
    service.model.script(() => ({ status: 400, body: {} }));
    const argv = ["invoke", "agent", "Go.", "--id", "failed-once"];
    expect(await as("invoker", argv)).toMatchObject({ code: 1, err: expect.stringContaining("failed-once: accepted") });
    service.model.script(() => "ok");
    const { code, err } = await as("invoker", argv);
    expect([code, err]).toEqual([1, expect.stringMatching(/has already run.*stored result.*new --id/)]);
    expect(err).not.toContain("accepted");
  });

  test("with --follow stays through an approval", async () => {
    service.model.script(callsInTurn([["pay"]]));
    let decided: Promise<unknown> | undefined;
    const onProgress = (text: string) => {
      const [, id] = /approval (\S+) is needed/.exec(text) ?? [];
      if (id) decided = as("approver", ["approvals", "approve", id]);
    };
    const argv = ["invoke", "agent", "Pay.", "--tools", "pay", "--follow"];
    expect(await as("invoker", argv, { onProgress })).toMatchObject({ code: 0 });
    expect(await decided).toMatchObject({ code: 0 });
  });

  test("shows terminal escapes as text, and loses nothing with --json", async () => {
    const output = "a\u001b[2Jb\u009bc\rd\u202ee\u{e0041}";
    service.model.script(() => output);
    const argv = ["invoke", "agent", "Go.", "--id", "escapes/1"];
    expect((await as("invoker", argv)).out).toBe("a\\u001b[2Jb\\u009bc\\u000dd\\u202ee\\udb40\\udc41\n");
    const { out, json } = await as("invoker", [...argv, "--json"]);
    expect([json.output, /^[\n -~]*$/.test(out)]).toEqual([output, true]);
    expect(service.model.requests).toHaveLength(1);
  });
});

describe("approvals", () => {
  test("are listed and shown with what is hidden in them, and an edit is what runs", async () => {
    const id = await pause({ to: "bob\u200b\u202e" });
    expect((await as("approver", ["approvals"])).out).toContain('{"to":"bob\\u200b\\u202e"}');
    const shown = await as("approver", ["approvals", "show", id]);
    expect(shown.out).toMatch(/user:\n {2}\| Pay\.[\s\S]*always needs.*\n {2}asked +\d{4}-/);
    expect(shown.err).toContain(`approvals edit --arguments <json> ${id}`);
    const edited = await as("approver", ["approvals", "edit", id, "--arguments", '{"to":"bob"}', "--json"]);
    expect(edited).toMatchObject({ code: 0, json: { status: "succeeded" } });
    expect(service.tools.requests).toMatchObject([{ body: { to: "bob" } }]);
  });

  test("say who has already decided, and when one is gone or is not what was shown", async () => {
    const id = await pause();
    const decide = (...argv: string[]) => as("approver", ["approvals", ...argv]);
    const saying = (code: number, words: string) => ({ code, err: expect.stringContaining(words) });
    expect(await decide("approve", id, "--digest", "sha256:other")).toMatchObject(saying(3, "digest"));
    const rejected = await decide("reject", id, "--reviewer", "night-shift", "--comment", "Not now.");
    expect(rejected).toMatchObject({ code: 0, out: expect.stringContaining("Not now.") });
    expect(await decide("approve", id)).toMatchObject(saying(3, "already been rejected by night-shift"));
    expect(await decide("reject", id)).toMatchObject(saying(0, "nothing has changed"));
    expect(await decide("show", "gone")).toMatchObject(saying(3, "Check the id"));
    expect(await decide("approve", "T-2")).toMatchObject(saying(3, "`synedrix-runtime approvals list`"));
    expect(service.tools.requests).toEqual([]);
  });

  test("count a repeated rule once and a repeated vote once, and say so", async () => {
    const warnings = (await command(["validate"], { cwd: service.folder, env: service.env })).err;
    expect(warnings.match(/tool \w+: rules.* is the same as rules\[\d\]/g)).toEqual([
      "tool refund: rules[2] is the same as rules[0]",
    ]);
    service.model.script(callsInTurn(...[30, 20, 1].map((amount): [string, unknown][] => [["refund", { amount }]])));
    const { json } = await as("invoker", ["invoke", "refunder", "Pay.", "--tools", "refund", "--json"]);
    expect(service.tools.requests).toHaveLength(2);
    expect(json.approvals).toMatchObject([{ reason: expect.stringContaining("totals 51"), needs: [{ quorum: 2 }] }]);
    const vote = async () => (await as("approver", ["approvals", "approve", json.approvals[0].approval_id])).err;
    expect(await vote()).toContain("Your vote is recorded");
    expect(await vote()).toContain("You have already voted, and each person counts once");
  });

  test("under a stop say what the run waits for, and hints spell the command as it was typed", async () => {
    const id = await pause();
    const env = { npm_command: "exec" };
    expect((await as("approver", ["approvals", "show", id])).err).toContain("\n  synedrix-runtime approvals approve");
    const { err: ways } = await as("approver", ["approvals", "show", id], { env });
    expect(ways).toMatch(/approver's key.*\n {2}npx synedrix-runtime approvals approve/);
    const stopped = await as("admin", ["stop", "--tool", "pay", "--reason", "A drill."], { env });
    const [, stopId = ""] = /To lift it: npx synedrix-runtime resume (\S+)/.exec(stopped.err) ?? [];
    let lifted: Promise<unknown> | undefined;
    const onProgress = (text: string) => {
      if (text.includes(`waits for the stop ${stopId}`)) lifted ??= as("admin", ["resume", stopId]);
    };
    const { code, out, err } = await as("approver", ["approvals", "approve", id], { onProgress });
    expect([code, out, await lifted]).toMatchObject([0, 'done: {"ok":true}\n', { code: 0 }]);
    expect(err).not.toContain("is needed");
  });

  test("of a cut-off call warn that approving sends it again", async () => {
    service.tools.handle(() => ({ status: 502 }));
    service.model.script(callsInTurn([["send"]]));
    const { err } = await as("invoker", ["invoke", "agent", "Go.", "--tools", "send"]);
    const [, id = ""] = /approvals approve (\S+) .*may happen twice/.exec(err) ?? [];
    expect(err).toContain(`approvals resolve --value <json> ${id}`);
    const shown = await as("approver", ["approvals", "show", id]);
    expect(shown.err).toContain("may happen twice");
    expect(shown.out).toContain(`call id   ${service.tools.requests[0].headers["idempotency-key"]}`);
  });

  test("resolve gives a cut-off call its result", async () => {
    service.tools.handle(() => ({ status: 502 }));
    const id = await pause({}, "send");
    expect(await as("approver", ["approvals", "resolve", id])).toMatchObject({
      code: 2,
      err: expect.stringContaining('value: is required with "resolve"'),
    });
    expect((await as("approver", ["approvals", "resolve", id, "--value", '"sent"'])).out).toBe("done: sent\n");
  });
});

test("an exported chain verifies offline, unless it is changed, relabelled or cut short", async () => {
  const { json: run } = await as("invoker", ["invoke", "agent", "Go \u202e.", "--json"]);
  const { out } = await as("invoker", ["audit", "export", run.invocation_id]);
  const verify = (text: string | Buffer, ...more: string[]) =>
    command(["audit", "verify", "chain.json", "--json", ...more], { cwd: scratchFolder({ "chain.json": text }) });
  const asPowerShellSaves = Buffer.from(`\ufeff${out}`, "utf16le");
  expect(await verify(asPowerShellSaves, "--head", run.audit_head)).toMatchObject({
    code: 0,
    json: { anchored: true },
  });
  expect(await verify(out.replace('"Go ', '"No '))).toMatchObject({ code: 1, json: { first_bad_seq: 1 } });
  expect(await verify(out.replace(run.invocation_id, "other"))).toMatchObject({ code: 1, json: { valid: false } });
  const chain = JSON.parse(out);
  const short = JSON.stringify({ ...chain, events: chain.events.slice(0, -1), head: chain.events.at(-2).hash });
  expect(await verify(short)).toMatchObject({ code: 0, json: { anchored: false } });
  expect(await verify(short, "--head", run.audit_head)).toMatchObject({ code: 1, json: { valid: false } });
  for (const text of [out.slice(0, 200), "{}"])
    expect(await verify(text)).toMatchObject({ code: 1, err: expect.stringContaining("is not what") });
});

test("keygen prints lines that the service reads", async () => {
  const cwd = scratchFolder();
  const kinds = [["--roles", "approver,auditor", "--tenant", "qa"], ["webhook"], ["encryption", "--name", "k2"]];
  const lines = await Promise.all(kinds.map(async (argv) => (await command(["keygen", ...argv], { cwd })).out));
  writeFileSync(join(cwd, ".env"), lines.join(""));
  expect(loadSettings({}, cwd)).toMatchObject({
    apiKeys: [{ roles: ["approver", "auditor"], tenant: "qa" }],
    // n8n can hold only a key that is text.
    webhookSecrets: [expect.toSatisfy((secret: string) => /^[0-9a-f]{64}$/.test(atob(secret.slice("whsec_".length))))],
    encryptionKeys: [{ id: "k2" }],
  });
});

test("init writes a valid registry and overwrites nothing, and validate names the line at fault", async () => {
  const cwd = scratchFolder({ ".env": "PORT=9000\n" });
  expect((await command(["init", "--json"], { cwd })).json.kept).toEqual([".env"]);
  expect(readFileSync(join(cwd, ".env"), "utf8")).toBe("PORT=9000\n");
  const valid = { code: 0, json: { agents: ["account-cleaner"], cases: 3, unavailable: ["model default"] } };
  expect(await command(["validate", "--json"], { cwd })).toMatchObject(valid);

  const broken = "agents:\n  other:\n    execution_pattern: iterative\n    promt: Hello.\n";
  writeFileSync(join(cwd, "graphs/account-cleaner.yaml"), broken);
  expect(await command(["init"], { cwd })).toMatchObject({ code: 1, err: expect.stringContaining("not empty") });
  const { code, err } = await command(["validate"], { cwd });
  expect([code, err]).toEqual([1, expect.stringMatching(/account-cleaner\.yaml:4: .*"prompt"/)]);
});

describe("doctor", () => {
  async function examine(env: Record<string, string>) {
    const cwd = scratchFolder({
      "graphs/all.yaml": `
        models: { default: [{ base_url: "\${MODEL_URL}", model: test-model }] }
        tools: { search: { kind: searxng, url: "\${SEARCH_URL:-}", description: Search. } }
        agents: { agent: { execution_pattern: iterative } }`,
    });
    const { code, json, out } = await command(["doctor", "--json"], { cwd, env });
    expect(out).not.toContain("sk-lf-");
    const entries = json.checks.map((one: Record<string, string>) => [one.subject, `${one.status}: ${one.detail}`]);
    return { code, ...Object.fromEntries(entries) };
  }

  async function langfuse(secretKey: string) {
    const server = await listenOnLoopback(({ url, headers }, response) => {
      const isKnown = headers.authorization === `Basic ${btoa("pk-lf-1:sk-lf-right")}`;
      respond(response, { status: url !== "/api/public/projects" ? 404 : isKnown ? 200 : 401, body: { data: [] } });
    });
    onTestFinished(() => server.close());
    return { LANGFUSE_BASE_URL: server.url, LANGFUSE_PUBLIC_KEY: "pk-lf-1", LANGFUSE_SECRET_KEY: secretKey };
  }

  test("passes what works", async () => {
    const ok = expect.stringMatching(/^ok/);
    const env = { ...service.database.env, MODEL_URL: service.model.url, ...(await langfuse("sk-lf-right")) };
    expect(await examine(env)).toMatchObject({ code: 0, database: ok, "model default": ok, Langfuse: ok });
  });

  test("gives a cure for each thing that does not", async () => {
    const down = await refusingUrl();
    const DATABASE_URL = `postgres://user@${new URL(down).host}/none`;
    expect(await examine({ DATABASE_URL, MODEL_URL: down, SEARCH_URL: down, ...(await langfuse("sk-lf-no")) })).toEqual(
      {
        code: 1,
        database: expect.stringMatching(/^failed.*DATABASE_URL/),
        "model default": expect.stringMatching(/^failed.*Check/),
        "tool search": expect.stringMatching(/^failed.*Check/),
        Langfuse: expect.stringMatching(/^failed.*LANGFUSE_SECRET_KEY/),
      },
    );
  });

  test("calls nothing that DEPLOYMENT_MODE withholds", async () => {
    const env = { DEPLOYMENT_MODE: "air-gapped", MODEL_URL: service.model.url, SEARCH_URL: service.tools.url };
    expect(await examine(env)).toMatchObject({ code: 1, "model default": expect.stringContaining("locality: local") });
    expect([...service.model.requests, ...service.tools.requests]).toEqual([]);
  });
});

test("migrate prepares a database, serve --watch keeps the last good registry, and rekey retires a key", async () => {
  const [old, next] = ["old", "next"].map((id) => `${id}:${Buffer.alloc(32, id).toString("base64")}`);
  const site = await deploy({ registry: { agents: { agent: iterativeAgent() } } });
  const here = (argv: string[], env = {}) => command(argv, { cwd: site.folder, env: { ...site.env, ...env } });
  expect((await here(["migrate", "--json"])).json.migrations).toContain("001_runs.sql");

  const watching = ["--import", 'data:text/javascript,process.argv.push("--watch")', ...COMMAND];
  const served = await spawnService({ ...site.env, ENCRYPTION_KEYS: old }, site.folder, watching);
  onTestFinished(() => void served.kill());
  const logged = (words: string) => expect.poll(() => served.lines.join(), { timeout: 50_000 }).toContain(words);
  site.writeRegistry({ agents: { added: iterativeAgent() } });
  await logged("reloaded the registry");
  site.writeFile("registry.yaml", "agents: [");
  await logged("kept the last good registry");
  expect((await here(["invoke", "added", "Go.", "--id", "sealed"], { SYNEDRIX_URL: served.url })).out).toBe("ok\n");
  expect(await served.kill("SIGTERM")).toBe(0);

  expect(await here(["rekey"])).toMatchObject({ code: 1, err: expect.stringContaining("ENCRYPTION_KEYS is not set") });
  const { json } = await here(["rekey", "--json"], { ENCRYPTION_KEYS: `${next},${old}` });
  expect(json.resealed).toBeGreaterThan(0);
  site.writeRegistry({ agents: { added: iterativeAgent() } });
  expect(await (await site.start({ ENCRYPTION_KEYS: next })).read("sealed")).toMatchObject({ output: "ok" });
}, 300_000);

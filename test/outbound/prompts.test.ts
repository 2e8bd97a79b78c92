import { randomUUID } from "node:crypto";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import type { Json } from "../../src/contract/json.ts";
import { createHttpClient } from "../../src/outbound/client.ts";
import { createPrompts, type PromptCopies, type PromptsParts } from "../../src/outbound/prompts.ts";
import { publishPrompt, realLangfuse, startLangfusePrompts } from "../support/langfuse-prompts.ts";
import { closedAfterTest, OUTSIDE } from "../support/toolbox.ts";

const MODE = "cloud-connected";
const GREETING = { langfuse: "greeting" };

function copiesInMemory(): PromptCopies {
  const stored = new Map<string, Json>();
  return { load: async (key) => stored.get(key), save: async (key, value) => void stored.set(key, value) };
}

function promptsFrom(langfuse: PromptsParts["langfuse"], copies = copiesInMemory()) {
  const http = createHttpClient({ localHosts: ["127.0.0.1"] });
  onTestFinished(() => http.close());
  return createPrompts({ langfuse, http, copies });
}

async function standIn(host?: string) {
  const server = await closedAfterTest(startLangfusePrompts({ host }));
  await publishPrompt(server.langfuse, "greeting", "One.");
  return server;
}

const later = (seconds: number) => vi.setSystemTime(Date.now() + seconds * 1000);
const refusal = (cause: RegExp) => ({
  code: "unavailable",
  retryAfterSeconds: 5,
  message: expect.stringMatching(cause),
});

afterEach(() => vi.useRealTimers());

describe("Langfuse's prompt API", () => {
  const project = async () => realLangfuse() ?? (await standIn()).langfuse;

  it("gives text and chat prompts by label or version", async () => {
    const [langfuse, name] = [await project(), `runtime-test/${randomUUID()}`];
    await publishPrompt(langfuse, name, "One.");
    await publishPrompt(langfuse, name, "Two.", ["staging"]);
    const chat = [
      { role: "system", content: "A" },
      { type: "placeholder", name: "history" },
      { role: "user", content: "B" },
    ];
    await publishPrompt(langfuse, `${name}-chat`, chat);
    const prompts = promptsFrom(langfuse);
    expect(await prompts.resolve({ langfuse: name }, MODE)).toEqual({ text: "One.", name, version: 1 });
    expect(await prompts.resolve({ langfuse: name, label: "staging" }, MODE)).toEqual({
      text: "Two.",
      name,
      version: 2,
    });
    expect((await prompts.resolve({ langfuse: name, label: "staging", version: 1 }, MODE)).text).toBe("One.");
    expect((await prompts.resolve({ langfuse: `${name}-chat` }, MODE)).text).toBe("A\n\nB");
  });

  it("warns of variables, roles and placeholders, which a system message cannot honour, from a stored copy too", async () => {
    const [server, copies] = [await standIn(), copiesInMemory()];
    await publishPrompt(server.langfuse, "greeting", [
      { role: "system", content: 'Greet {{ name }} and {{name}} as {"a":{"b":1}}.' },
      { type: "placeholder", name: "history" },
      { role: "user", content: "{{question}}" },
    ]);
    const losses = /not filled in \("name", "question"\); .*role is dropped \("user"\); .*left out \("history"\)/;
    expect((await promptsFrom(server.langfuse, copies).resolve(GREETING, MODE)).warning).toMatch(losses);
    server.state.outage = { status: 503 };
    const { warning } = await promptsFrom(server.langfuse, copies).resolve(GREETING, MODE);
    expect(warning).toMatch(/last good copy/);
    expect(warning).toMatch(losses);
  });

  it("is refused with a hint for a wrong name, wrong keys or no settings", async () => {
    const langfuse = await project();
    const resolve = (given: PromptsParts["langfuse"]) =>
      promptsFrom(given).resolve({ langfuse: "runtime-test-absent" }, MODE);
    await expect(resolve(langfuse)).rejects.toMatchObject(refusal(/"runtime-test-absent".*404.*label/));
    await expect(resolve({ ...langfuse, secretKey: "wrong" })).rejects.toMatchObject(refusal(/LANGFUSE_SECRET_KEY/));
    await expect(resolve(undefined)).rejects.toMatchObject(refusal(/LANGFUSE_BASE_URL/));
  });
});

describe("the prompt cache", () => {
  it("fetches once for many runs, and again after a minute", async () => {
    const { langfuse, state } = await standIn();
    const prompts = promptsFrom(langfuse);
    await Promise.all(Array.from({ length: 20 }, () => prompts.resolve(GREETING, MODE)));
    await publishPrompt(langfuse, "greeting", "Two.");
    expect([(await prompts.resolve(GREETING, MODE)).text, state.fetches]).toEqual(["One.", 1]);
    later(61);
    expect([(await prompts.resolve(GREETING, MODE)).text, state.fetches]).toEqual(["Two.", 2]);
  });

  it.each([[{ status: 500 }], [{ body: "<html>" }], ["silent" as const]])(
    "serves the last good copy through the outage %j",
    async (outage) => {
      const { langfuse, state } = await standIn();
      const prompts = promptsFrom(langfuse);
      await prompts.resolve(GREETING, MODE);
      state.outage = outage;
      later(61);
      const copy = {
        text: "One.",
        name: "greeting",
        version: 1,
        warning: expect.stringMatching(/last good copy.*Langfuse/),
      };
      expect([await prompts.resolve(GREETING, MODE), await prompts.resolve(GREETING, MODE), state.fetches]).toEqual([
        copy,
        copy,
        2,
      ]);
      state.outage = undefined;
      later(6);
      expect((await prompts.resolve(GREETING, MODE)).warning).toBeUndefined();
    },
  );

  it("serves a stored copy after a restart", async () => {
    const [server, copies] = [await standIn(), copiesInMemory()];
    await promptsFrom(server.langfuse, copies).resolve(GREETING, MODE);
    await server.close();
    const restarted = promptsFrom(server.langfuse, copies);
    expect(await restarted.resolve(GREETING, MODE)).toMatchObject({
      text: "One.",
      warning: expect.stringMatching(/refused/),
    });
    await expect(restarted.resolve({ ...GREETING, label: "staging" }, MODE)).rejects.toMatchObject(refusal(/no copy/));
  });

  it("serves the copy that any replica fetched last, also after a label was moved back", async () => {
    const [{ langfuse, state }, copies] = [await standIn(), copiesInMemory()];
    const [first, second] = [promptsFrom(langfuse, copies), promptsFrom(langfuse, copies)];
    const textOf = async (prompts: typeof first) => (await prompts.resolve(GREETING, MODE)).text;
    await textOf(first);
    await publishPrompt(langfuse, "greeting", "A mistake.");
    expect(await textOf(second)).toBe("A mistake.");

    state.outage = { body: { name: "greeting", version: 1, prompt: "One." } };
    later(61);
    expect(await textOf(first)).toBe("One.");
    state.outage = { status: 503 };
    expect([await textOf(second), await textOf(promptsFrom(langfuse, copies))]).toEqual(["One.", "One."]);
  });

  it("keeps to its own copy where that is newer than the one it could store", async () => {
    const [{ langfuse, state }, copies] = [await standIn(), copiesInMemory()];
    const prompts = promptsFrom(langfuse, copies);
    await prompts.resolve(GREETING, MODE);
    copies.save = () => Promise.reject(new Error("no database"));
    await publishPrompt(langfuse, "greeting", "Two.");
    later(61);
    await prompts.resolve(GREETING, MODE);
    state.outage = { status: 503 };
    later(61);
    expect((await prompts.resolve(GREETING, MODE)).text).toBe("Two.");
  });

  it("does without a store that is down", async () => {
    const down = () => Promise.reject(new Error("no database"));
    const prompts = promptsFrom((await standIn()).langfuse, { load: down, save: down });
    expect((await prompts.resolve(GREETING, MODE)).text).toBe("One.");
    await expect(prompts.resolve({ langfuse: "absent" }, MODE)).rejects.toMatchObject(refusal(/404/));
  });

  it("asks no outside Langfuse for an air-gapped run", async () => {
    const { langfuse, state } = await standIn(OUTSIDE);
    const prompts = promptsFrom(langfuse);
    await expect(prompts.resolve(GREETING, "air-gapped")).rejects.toMatchObject(refusal(/mode withholds/));
    expect(state.fetches).toBe(0);
    expect((await prompts.resolve(GREETING, "self-hosted")).warning).toBeUndefined();
    expect(await prompts.resolve(GREETING, "air-gapped")).toMatchObject({
      text: "One.",
      warning: expect.stringMatching(/withholds/),
    });
    expect(state.fetches).toBe(1);
  });
});

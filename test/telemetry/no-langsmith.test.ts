import { RunnableLambda } from "@langchain/core/runnables";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { getEncoding } from "@langchain/core/utils/tiktoken";
import { Client } from "langsmith";
import { expect, it, onTestFinished, vi } from "vitest";
import { banLangSmith } from "../../src/telemetry/no-langsmith.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";

it("bans LangSmith and the tokenizer download, whatever the environment or a graph asks for", async () => {
  const { url, close } = await startOtlpReceiver();
  onTestFinished(close);
  const fetched = vi.fn(async () => Response.json({}));
  const printed = vi.spyOn(console, "log").mockImplementation(() => {});
  vi.spyOn(console, "warn").mockImplementation(() => {});
  vi.stubGlobal("fetch", fetched);
  onTestFinished(() => void vi.unstubAllGlobals().unstubAllEnvs().restoreAllMocks());
  for (const name of ["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGCHAIN_VERBOSE"]) vi.stubEnv(name, "true");
  vi.stubEnv("LANGSMITH_ENDPOINT", url);
  banLangSmith();
  banLangSmith();

  const handlers = RunnableLambda.from((_: string, config) => config.callbacks);
  expect(await handlers.invoke("confidential")).toBeUndefined();
  const client = new Client({ apiUrl: url, apiKey: "key", blockOnRootRunFinalization: true });
  await handlers.invoke("confidential", { callbacks: [new LangChainTracer({ client })] });
  await client.readProject({ projectName: "default" }).catch(() => {});
  await client.awaitPendingTraceBatches();
  expect(await new FakeListChatModel({ responses: [] }).getNumTokens("twelve chars")).toBe(3);
  await expect(getEncoding("gpt2")).rejects.toThrow("no tokenizer data");
  expect(fetched).not.toHaveBeenCalled();
  expect(printed.mock.calls.join()).not.toContain("confidential");
});

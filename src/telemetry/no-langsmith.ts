import { BaseLanguageModel } from "@langchain/core/language_models/base";
import { AsyncCaller } from "@langchain/core/utils/async_caller";

/** These variables switch on tracing, a model gateway, the printing of content, and LangSmith's own OpenTelemetry export. */
const SWITCHES = /^(LANGSMITH_|LANGCHAIN_|OTEL_ENABLED$)/i;
/** Every copy of the `langsmith` package looks here for its `fetch`. */
const LANGSMITH_FETCH = Symbol.for("ls:fetch_implementation");
const TOKENIZER_ORIGIN = "https://tiktoken.pages.dev/";
const CHARS_PER_TOKEN = 4;

const libraryFetch = AsyncCaller.prototype.fetch;

/** Call it before any graph file is loaded. Calling it again does no harm. */
export function banLangSmith(): void {
  for (const name of Object.keys(process.env)) {
    if (SWITCHES.test(name)) delete process.env[name];
  }
  // For a tracer that a graph builds itself. A 403, unlike a thrown error, is not retried.
  Reflect.set(globalThis, LANGSMITH_FETCH, async () => new Response("This runtime bans LangSmith.", { status: 403 }));

  // LangChain has no switch for its tokenizer download. This estimate is the one it falls back to.
  BaseLanguageModel.prototype.getNumTokens = async (content) => {
    const blocks = typeof content === "string" ? [{ text: content }] : content;
    const chars = blocks.reduce((sum, { text }) => sum + (typeof text === "string" ? text.length : 0), 0);
    return Math.ceil(chars / CHARS_PER_TOKEN);
  };
  AsyncCaller.prototype.fetch = async function (input, init) {
    if (String(input).startsWith(TOKENIZER_ORIGIN)) {
      throw new Error("This runtime downloads no tokenizer data. Bundle it with the graph, or use getNumTokens.");
    }
    return libraryFetch.call(this, input, init);
  };
}

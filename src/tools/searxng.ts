import { z } from "zod";
import { asText, type JsonObject } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { HttpClient } from "../outbound/http.ts";
import { attempt, probing } from "./attempt.ts";
import { ask, type HttpService, lowerCased, replyIn, urlUnder } from "./http-service.ts";
import { cutAt, failed, MAX_ERROR_BODY_BYTES, succeeded, ToolError } from "./outcome.ts";
import { shapeOf } from "./shape.ts";
import type { Tool, ToolOutcome, ToolRequest, ToolShape } from "./tool.ts";

const MAX_QUERY_LENGTH = 1000;
/** At the start of a word these choose an engine, a language or a time-out, or redirect. `?` is searx's. */
const COMMAND_PREFIX = /(^| )[!:<?]+/g;

const HINTS = new Map([
  [403, "Its JSON format is off: add json to search.formats in its settings.yml."],
  [404, "Set its url to SearXNG's address, without /search."],
  [429, "Its limiter is on: set server.limiter to false in its settings.yml, or put this host on its pass list."],
]);

const SHAPE: ToolShape = {
  description: "Searches the web. Gives the title, address and an excerpt of each result.",
  parameters: {
    type: "object",
    properties: {
      query: { type: "string", description: "Words to search for." },
      page: { type: "integer", minimum: 1, description: "For further results. The first page is 1." },
    },
    required: ["query"],
  },
};

const text = z.string().nullish().catch(undefined);
const replySchema = z.object({
  results: z.array(z.object({ title: text, url: text, content: text, publishedDate: text })),
  answers: z.array(z.union([z.string(), z.object({ answer: text }).transform(({ answer }) => answer)])).catch([]),
  unresponsive_engines: z.array(z.array(z.unknown())).catch([]),
});

export function searxngTool(name: string, definition: ToolOfKind<"searxng">, http: HttpClient): Tool {
  const shape = shapeOf(definition, SHAPE);
  const endpoint = urlUnder(definition.url, "/search");
  endpoint.searchParams.set("format", "json");
  if (definition.categories) endpoint.searchParams.set("categories", definition.categories.join(","));
  if (definition.language) endpoint.searchParams.set("language", definition.language);
  const service: HttpService = {
    subject: `The tool "${name}" (SearXNG)`,
    timeoutMs: definition.timeout_ms,
    http,
    headers: { accept: "application/json", ...lowerCased(definition.headers) },
    hint: (status) => HINTS.get(status),
  };

  const search = async (request: ToolRequest) => {
    const response = await ask(service, request, { method: "GET", url: searchUrl(endpoint, request) });
    return outcomeOf(service, definition, await replyIn(service, response, replySchema));
  };

  return {
    available: true,
    shape: () => shape,
    run: (request) => attempt(service, request, search),
    // With no query nothing goes to any engine. It checks the format first, and then misses the query.
    probe: probing(service, async (context) => {
      const response = await ask(service, context, { method: "GET", url: endpoint.href }, [400]);
      response.body.destroy();
    }),
  };
}

function searchUrl(endpoint: URL, request: ToolRequest): string {
  const { query = request.arguments.query, page = request.arguments.page, ...more }: JsonObject = request.fixed;
  const words =
    typeof query === "string"
      ? query
          .replace(/[\s\p{Cc}]+/gu, " ")
          .replace(COMMAND_PREFIX, "$1")
          .trim()
      : "";
  if (words === "" || words.length > MAX_QUERY_LENGTH) {
    throw new ToolError("failed", `The argument "query" must be words, of at most ${MAX_QUERY_LENGTH} characters.`);
  }
  const url = new URL(endpoint);
  for (const [name, value] of Object.entries(more)) url.searchParams.set(name, asText(value));
  if (Number.isSafeInteger(page)) url.searchParams.set("pageno", String(page));
  url.searchParams.set("q", words);
  return url.href;
}

function outcomeOf(
  { subject }: HttpService,
  definition: ToolOfKind<"searxng">,
  reply: z.infer<typeof replySchema>,
): ToolOutcome {
  const silent = reply.unresponsive_engines.map((pair) => pair.join(": "));
  const answers = reply.answers.filter(Boolean);
  if (reply.results.length === 0 && answers.length === 0) {
    if (silent.length === 0) return succeeded(`${subject} found nothing. Try other or fewer words.`);
    return failed(
      `${subject} found nothing, and these of its engines failed: ${cutAt(silent.join("; "), MAX_ERROR_BODY_BYTES)}. ` +
        "Check that it can reach the internet, or enable other engines.",
    );
  }
  const found = {
    ...(answers.length > 0 && { answers }),
    results: reply.results.slice(0, definition.limit).map(({ title, url, content, publishedDate }) => ({
      title,
      url,
      content,
      published: publishedDate ?? undefined,
    })),
    ...(silent.length > 0 && { failed_engines: silent }),
  };
  return succeeded(cutAt(JSON.stringify(found), definition.max_result_bytes));
}

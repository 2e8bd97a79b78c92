import { z } from "zod";
import { messageOf } from "../contract/errors.ts";
import { digitsOf, exactDigitsOf } from "../contract/exact-numbers.ts";
import { type Json, type JsonObject, jsonObjectSchema, stringifyJson } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { Models } from "../models/models.ts";
import type { HttpClient } from "../outbound/http.ts";
import { attempt, probing } from "./attempt.ts";
import { ask, type HttpService, replyIn, urlUnder } from "./http-service.ts";
import { cutAt, failed, succeeded, ToolError } from "./outcome.ts";
import { shapeOf, textParameter } from "./shape.ts";
import type { Tool, ToolContext, ToolRequest } from "./tool.ts";
import { encode } from "./url-template.ts";

const pointSchema = z.object({
  id: z.union([z.string(), z.number(), z.object({ $exactNumber: z.string() })]),
  score: z.preprocess((score) => exactDigitsOf(score) ?? score, z.coerce.number()),
  payload: jsonObjectSchema.nullish(),
});
const replySchema = z.object({ result: z.object({ points: z.array(pointSchema) }) });

export function qdrantTool(
  name: string,
  definition: ToolOfKind<"qdrant">,
  http: HttpClient,
  models: Pick<Models, "embed">,
): Tool {
  const shape = shapeOf(definition, {
    description: "Finds the stored passages that are nearest in meaning to a query.",
    parameters: textParameter("query", "What to look for, as a question or a sentence."),
  });
  const collection = `/collections/${encode(definition.collection)}`;
  const url = urlUnder(definition.url, `${collection}/points/query`).href;
  const service: HttpService = {
    subject: `The tool "${name}" (Qdrant)`,
    timeoutMs: definition.timeout_ms,
    http,
    headers: { "content-type": "application/json", ...(definition.api_key && { "api-key": definition.api_key }) },
    hint: (status, errorBody) => hintFor(definition, status, errorBody),
  };

  async function embed(text: string, { mode, signal, headers, onBlocked }: ToolContext): Promise<number[]> {
    const { embedding_model: model, timeout_ms } = definition;
    try {
      return await models.embed({ model, text, mode, signal, headers, onBlocked, deadline: Date.now() + timeout_ms });
    } catch (error) {
      if (signal.aborted) throw error;
      throw new ToolError(
        "failed",
        `${service.subject} could not embed the query with "${model}": ${messageOf(error)}`,
      );
    }
  }

  const search = async (request: ToolRequest) => {
    const { query = request.arguments.query, ...matches } = request.fixed;
    if (typeof query !== "string" || query.trim() === "") return failed('The argument "query" must be some text.');
    // The declared filter is one condition among these, so that its `should` cannot widen them.
    const must = [...(definition.filter ? [definition.filter] : []), ...Object.entries(matches).map(matchOf)];
    const body = stringifyJson({
      query: await embed(query, request),
      using: definition.vector,
      filter: must.length > 0 ? { must } : undefined,
      score_threshold: definition.score_threshold,
      limit: definition.limit,
      with_payload: true,
    });
    const { result } = await replyIn(service, await ask(service, request, { method: "POST", url, body }), replySchema);
    if (result.points.length === 0) {
      return succeeded(`${service.subject} found nothing. The collection may be empty, or filtered too narrowly.`);
    }
    return succeeded(cutAt(stringifyJson({ passages: result.points.map(passageOf) }), definition.max_result_bytes));
  };

  return {
    available: true,
    shape: () => shape,
    run: (request) => attempt(service, request, search),
    probe: probing(service, async (context) => {
      const response = await ask(service, context, { method: "GET", url: urlUnder(definition.url, collection).href });
      await replyIn(service, response, z.object({ result: z.object({}) }));
    }),
  };
}

/** These keep tenants apart, so a value that cannot be matched stops the search and is never left out of it. */
function matchOf([key, value]: [string, Json]): JsonObject {
  const isKeyword = (item: Json) => typeof item === "string" || /^-?\d+$/.test(digitsOf(item) ?? "");
  if (isKeyword(value) || typeof value === "boolean") return { key, match: { value } };
  if (Array.isArray(value) && value.length > 0 && value.every(isKeyword)) return { key, match: { any: value } };
  throw new ToolError(
    "failed",
    `Nothing was searched: fixed_args.${key} must be text, an integer, a boolean or a list.`,
  );
}

/** LangChain.js writes the text as `content`, and LangChain for Python as `page_content`. */
function passageOf({ id, score, payload }: z.infer<typeof pointSchema>) {
  const text = payload?.content ?? payload?.page_content;
  return typeof text === "string" ? { id, score, text, metadata: payload?.metadata } : { id, score, payload };
}

function hintFor(definition: ToolOfKind<"qdrant">, status: number, errorBody: string): string | undefined {
  if (status === 401 || status === 403) return "Check its api_key.";
  if (status === 404) return `Check that the collection "${definition.collection}" exists, on Qdrant 1.10 or later.`;
  if (status >= 500) return undefined;
  if (/dimension/i.test(errorBody)) return "Set embedding_model to the model that the collection was filled with.";
  if (/vector name|named vector|vector params/i.test(errorBody)) return "Set vector to the name of one of its vectors.";
  return status === 400 || status === 422
    ? "Check its filter and fixed_args, and that their keys are indexed."
    : undefined;
}

import { RunFailure } from "../contract/errors.ts";
import { type Json, type JsonObject, parseJson } from "../contract/json.ts";
import { unfence } from "../models/answer-text.ts";
import type { ChatReply } from "../models/models.ts";
import { compileSchema } from "../policy/json-schema.ts";
import type { AgentScope } from "./governed-run.ts";

const DEFECTS: Record<NonNullable<ChatReply["defect"]>, { fault: string; cure: string }> = {
  empty: { fault: "was empty", cure: "Give your answer." },
  cut_off: { fault: "was cut off", cure: "Give the whole answer, more briefly." },
  filtered: { fault: "was stopped by a content filter", cure: "Answer in another way." },
  call_as_text: {
    fault: "held a tool call written as text, which was not run",
    cure: "Call the tool through function calling, or give your answer.",
  },
};

/** `cure` is what the model is told, so that it can try again. */
export type Reading = { answer: Json } | { failure: RunFailure; cure: string };

export function answerSchemasOf({ definition, roleSchemas }: AgentScope): JsonObject[] {
  return [...(definition.output_schema ? [definition.output_schema] : []), ...roleSchemas];
}

export function describeFaults(schema: JsonObject, value: Json): string {
  const faults = compileSchema(schema)(value);
  return faults.map(({ path, message }) => (path ? `${path} ${message}` : message)).join("; ");
}

/** Checks an answer against the schemas. Text is read as JSON, unless it fits them only as text. */
export function checkAnswer(value: Json, schemas: readonly JsonObject[]): Reading {
  if (schemas.length === 0) return { answer: value };
  const parsed = typeof value === "string" ? parseJson(unfence(value)) : value;
  const faultsOf = (answer: Json) => schemas.map((schema) => describeFaults(schema, answer)).find(Boolean);
  const fault = parsed === undefined ? "it is not JSON" : faultsOf(parsed);
  if (parsed !== undefined && !fault) return { answer: parsed };
  if (schemas.some(({ type }) => type === "string") && !faultsOf(value)) return { answer: value };
  const wanted = JSON.stringify(schemas.length === 1 ? schemas[0] : { allOf: schemas });
  return {
    failure: new RunFailure("output_invalid", `The answer does not fit its schema: ${fault}.`),
    cure: `That answer was not accepted: ${fault}. Answer with only JSON that fits this schema: ${wanted}`,
  };
}

export function readAnswer(reply: Pick<ChatReply, "content" | "defect">, schemas: readonly JsonObject[]): Reading {
  const text = unfence(reply.content);
  const defect = reply.defect ?? (text.trim() === "" ? "empty" : undefined);
  if (!defect) return checkAnswer(text, schemas);
  const { fault, cure } = DEFECTS[defect];
  const failure = new RunFailure("model_invalid_reply", `The model's answer ${fault}.`, { retryable: true });
  return { failure, cure: `Your last answer ${fault}. ${cure}` };
}

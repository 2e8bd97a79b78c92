import { RunFailure } from "../contract/errors.ts";
import { type Json, type JsonObject, parseJson } from "../contract/json.ts";
import { schemaText } from "../models/answer-format.ts";
import { unfence } from "../models/answer-text.ts";
import type { ChatReply } from "../models/models.ts";
import { compileSchema } from "../policy/json-schema.ts";
import type { AgentScope } from "./governed-run.ts";

const DEFECTS: Record<NonNullable<ChatReply["defect"]>, { error: string; hint: string }> = {
  empty: { error: "was empty", hint: "Give your answer." },
  cut_off: { error: "was cut off", hint: "Give the whole answer, more briefly." },
  filtered: { error: "was stopped by a content filter", hint: "Answer in another way." },
  call_as_text: {
    error: "held a tool call written as text, which was not run",
    hint: "Call the tool through function calling, or give your answer.",
  },
};

/** `hint` is what the model is told, so that it can try again. */
export type Reading = { answer: Json } | { failure: RunFailure; hint: string };

export function answerSchemasOf({ definition, roleSchemas }: AgentScope): JsonObject[] {
  return [...(definition.output_schema ? [definition.output_schema] : []), ...roleSchemas];
}

function describeErrors(schema: JsonObject, value: Json): string {
  const errors = compileSchema(schema)(value);
  return errors.map(({ path, message }) => (path ? `${path} ${message}` : message)).join("; ");
}

/** Checks an answer against the schemas. Text is read as JSON, unless it fits them only as text. */
export function checkAnswer(value: Json, schemas: readonly JsonObject[]): Reading {
  if (schemas.length === 0) return { answer: value };
  const parsed = typeof value === "string" ? parseJson(unfence(value)) : value;
  const errorsOf = (answer: Json) => schemas.map((schema) => describeErrors(schema, answer)).find(Boolean);
  const error = parsed === undefined ? "it is not JSON" : errorsOf(parsed);
  if (parsed !== undefined && !error) return { answer: parsed };
  if (schemas.some(({ type }) => type === "string") && !errorsOf(value)) return { answer: value };
  return {
    failure: new RunFailure("output_invalid", `The answer does not fit its schema: ${error}.`),
    hint: `That answer was not accepted: ${error}. Answer with only JSON that fits this schema: ${schemaText(schemas)}`,
  };
}

export function readAnswer(reply: Pick<ChatReply, "content" | "defect">, schemas: readonly JsonObject[]): Reading {
  const text = unfence(reply.content);
  const defect = reply.defect ?? (text.trim() === "" ? "empty" : undefined);
  if (!defect) return checkAnswer(text, schemas);
  const { error, hint } = DEFECTS[defect];
  const failure = new RunFailure("model_invalid_reply", `The model's answer ${error}.`, { retryable: true });
  return { failure, hint: `Your last answer ${error}. ${hint}` };
}

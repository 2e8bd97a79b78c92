import type { FieldError } from "./errors.ts";
import * as read from "./read-fields.ts";
import { unknownKeyMessage } from "./schema-errors.ts";
import { type StopRequest, stopRequestSchema } from "./stops.ts";

const READERS: Record<keyof StopRequest, read.FieldReader> = {
  tool: read.optional(read.name),
  agent_id: read.optional(read.name),
  reason: (value) => (typeof value === "number" ? String(value) : value),
};

/** An unknown key is refused, because a stop that ignored a misspelt `tool` would cover the whole tenant. */
export function readStop(body: unknown): StopRequest {
  const given = read.fieldsOf(body);
  const errors: FieldError[] = [];
  for (const key of Object.keys(given)) {
    if (!Object.hasOwn(READERS, key)) read.report(errors, [key], unknownKeyMessage(key, Object.keys(READERS)));
  }
  return read.checked(stopRequestSchema, read.readMembers(given, READERS, [], errors), errors);
}

import { CALLBACK_STATUSES, type Callback, callbackSchema } from "./callbacks.ts";
import type { FieldError } from "./errors.ts";
import * as read from "./read-fields.ts";
import { unknownKeyMessage } from "./schema-errors.ts";

const READERS: Record<keyof Callback, read.FieldReader> = {
  status: read.choice(CALLBACK_STATUSES),
  result: read.untouched,
};

/** With no `result`, an unknown key is refused: it may be the result, misnamed, and a callback cannot be corrected. */
export function readCallback(body: unknown): { callback: Callback; warnings: string[] } {
  const given = read.fieldsOf(body);
  const errors: FieldError[] = [];
  const strays: FieldError[] = given.result === undefined ? errors : [];
  for (const key of Object.keys(given)) {
    if (!Object.hasOwn(READERS, key)) read.report(strays, [key], unknownKeyMessage(key, Object.keys(READERS)));
  }
  const callback = read.checked(callbackSchema, read.readMembers(given, READERS, [], errors), errors);
  return { callback, warnings: strays.map(({ path, message }) => `${path} ${message}`) };
}

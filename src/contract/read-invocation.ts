import { ATTACHMENT_TYPES, attachmentTypeIn } from "./attachments.ts";
import type { FieldError } from "./errors.ts";
import { isExactNumber } from "./exact-numbers.ts";
import { type Invocation, invocationSchema } from "./invocation.ts";
import { isJsonObject } from "./json.ts";
import { shapeOf } from "./read-body.ts";
import * as read from "./read-fields.ts";
import { DURABILITIES, limitsSchema, MODES, PATTERNS } from "./vocabulary.ts";
import { nearest, pathText, quote } from "./wording.ts";

const { optional } = read;

const MODE_NUMBERS = MODES.flatMap((mode, index): [string, string][] => [
  [`${index + 1}`, mode],
  [`mode${index + 1}`, mode],
]);

const readToolSet: read.FieldReader = (value, path, errors) => {
  const names = read.names(value, path, errors);
  return Array.isArray(names) ? [...new Set(names)] : names;
};

const readRequirementMembers = read.object({
  tool: optional(read.name),
  node: optional(read.name),
  output: optional(read.boolean),
});

const readRequirement: read.FieldReader = (value, path, errors) => {
  const requirement = readRequirementMembers(value, path, errors);
  const keys = isJsonObject(requirement) ? Object.keys(requirement) : [];
  if (keys.length === 1) return requirement;
  return read.report(errors, path, 'must be exactly one of {"tool": "name"}, {"node": "name"} and {"output": true}');
};

/** No message repeats the URL: its query is a secret. */
const readCallbackUrl: read.FieldReader = (value, path, errors) => {
  if (typeof value !== "string") return value;
  const text = value.trim();
  const mistake = read.n8nMistakeIn(text);
  if (mistake) return read.report(errors, path, mistake);
  if (!/^https?:\/\/[^\s\p{Cc}\p{Cs}]+$/iu.test(text) || !URL.canParse(text)) {
    return read.report(errors, path, "must be an http or https URL, such as n8n's {{ $execution.resumeUrl }}");
  }
  const { username, password } = new URL(text);
  return username || password ? read.report(errors, path, "must not hold a user name or password") : text;
};

const readMediaType: read.FieldReader = (value, path, errors) => {
  if (typeof value !== "string") return value;
  const type = attachmentTypeIn(value);
  if (type) return type;
  const hint = "A text file belongs in untrusted_input";
  return read.report(errors, path, read.n8nMistakeIn(value) ?? `must be ${ATTACHMENT_TYPES.join(", ")}. ${hint}`);
};

const readAttachmentList = read.list(
  read.object({ media_type: readMediaType, data: read.untouched, name: optional(read.name) }),
);

/** An empty list is the same request as none, and taints nothing. */
const readAttachments: read.FieldReader = (value, path, errors) => {
  const attachments = readAttachmentList(value, path, errors);
  return Array.isArray(attachments) && attachments.length === 0 ? undefined : attachments;
};

/** An object whose members were all left blank is itself absent. */
function optionalObject(readers: Record<string, read.FieldReader>): read.FieldReader {
  const readObject = optional(read.object(readers));
  return (value, path, errors) => {
    const members = readObject(value, path, errors);
    return isJsonObject(members) && Object.keys(members).length === 0 ? undefined : members;
  };
}

const READERS: Record<keyof Invocation, read.FieldReader> = {
  invocation_id: read.addressableId,
  correlation_id: read.id,
  causation_id: (value, path, errors) =>
    read.isBlank(value) || value === "null" ? null : read.id(value, path, errors),
  agent_id: read.name,
  execution_pattern: read.choice(PATTERNS, [["reflect&revise", "reflect-and-revise"]]),
  deployment_mode: read.choice(MODES, MODE_NUMBERS),
  active_tool_set: readToolSet,
  input: read.untouched,
  untrusted_input: optional(read.untouched),
  attachments: optional(readAttachments),
  thread_id: optional(read.addressableId),
  approval_requirements: optional(read.list(readRequirement)),
  agent_roles: optionalObject({
    generator: optional(read.name),
    critic: optional(read.name),
    voters: optional(read.names),
    workers: optional(read.names),
  }),
  limits: optionalObject(
    Object.fromEntries(Object.keys(limitsSchema.shape).map((key) => [key, optional(read.number)])),
  ),
  durability: optional(read.choice(DURABILITIES)),
  callback_url: optional(readCallbackUrl),
  from: optionalObject({
    invocation_id: optional(read.id),
    checkpoint_id: optional(read.id),
    state: optional(read.structure),
  }),
  subject_id: optional(read.addressableId),
  requested_by: optional(read.name),
  metadata: optional(read.structure),
};
const FIELD_NAMES = Object.keys(READERS);

/** Takes an invocation in any form that has one meaning. Throws a `Refusal` that names each wrong field. */
export function readInvocation(body: unknown): { invocation: Invocation; warnings: string[] } {
  const given = read.fieldsOf(body);
  const errors: FieldError[] = [];
  const warnings: string[] = [];
  for (const key of Object.keys(given)) {
    if (Object.hasOwn(READERS, key)) continue;
    const meant = fieldMeantBy(key);
    if (meant) read.report(errors, [key], `is not a known field (did you mean ${quote(meant)}?)`);
    else warnings.push(`The field ${quote(key)} is not known, and was ignored.`);
  }
  const fields = read.readMembers(given, READERS, [], errors);
  if (fields.input === undefined) read.report(errors, ["input"], "is required");
  if (fields.from !== undefined && fields.thread_id !== undefined) {
    read.report(errors, ["from"], "cannot go with thread_id, as a replay or fork joins no conversation: send only one");
  }
  if (fields.from !== undefined && fields.attachments !== undefined) {
    read.report(errors, ["attachments"], "cannot go with from, as a replay or fork keeps its original's attachments");
  }
  // Metadata that came as JSON text was read by itself.
  const isPlain = shapeOf(given)?.mayHoldLongNumbers === false && typeof given.metadata !== "string";
  const long = !isPlain && findLongNumber({ input: fields.input, metadata: fields.metadata });
  if (long) {
    warnings.push(
      `${pathText(long)} is a number too long for JavaScript. It is kept as it arrived, but n8n and other callers round such numbers. Send it as a string.`,
    );
  }
  return { invocation: read.checked(invocationSchema, fields, errors), warnings };
}

function findLongNumber(value: unknown): read.Path | undefined {
  if (isExactNumber(value)) return [];
  if (typeof value !== "object" || value === null) return undefined;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const below = findLongNumber((value as Record<string, unknown>)[key]);
    if (below) return [key, ...below];
  }
  return undefined;
}

/** Ignoring a misspelt field could drop a gate or a limit. The margin is narrow: `event_id` is no slip for `agent_id`. */
function fieldMeantBy(key: string): string | undefined {
  const [head = ""] = key.split(/[.[]/, 1);
  if (Object.hasOwn(READERS, head)) return head;
  return nearest(key, FIELD_NAMES, (length) => (length < 12 ? 1 : 2));
}

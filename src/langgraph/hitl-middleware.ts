import { z } from "zod";
import type { Approval } from "../contract/envelope.ts";
import type { FieldError } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import { type Json, jsonObjectSchema } from "../contract/json.ts";
import { parseWith } from "../contract/schema-errors.ts";
import { pathText } from "../contract/wording.ts";

// LangChain's human-in-the-loop middleware asks through `interrupt()`, and fails the run on an answer of the wrong shape.

const requestSchema = z.object({
  actionRequests: z.array(z.object({ name: z.string(), args: jsonObjectSchema })).min(1),
  reviewConfigs: z.array(z.object({ actionName: z.string(), allowedDecisions: z.array(z.string()) })),
});
type Request = z.infer<typeof requestSchema>;

const answerSchema = z.object({
  decisions: z.array(
    z.looseObject({
      type: z.string(),
      message: z.string().optional(),
      editedAction: z.object({ name: z.string(), args: jsonObjectSchema }).optional(),
    }),
  ),
});

const EXAMPLE = '{"decisions": [{"type": "approve"}]}';

export function isMiddlewareRequest({ kind, value }: Approval): boolean {
  return kind === "input" && requestSchema.safeParse(value).success;
}

function answerTo(
  { actionRequests }: Request,
  { decision, arguments: args, value = null }: Pick<Decision, "decision" | "arguments" | "value">,
): Json {
  if (decision === "approve") return { decisions: actionRequests.map(() => ({ type: "approve" })) };
  return args
    ? { decisions: actionRequests.map(({ name }) => ({ type: "edit", editedAction: { name, args } })) }
    : value;
}

/** What `interrupt()` returns for an approval of kind `input` that has been answered. */
export function answerOf({ value, decision, decided_arguments, decided_value }: Approval): Json {
  const request = requestSchema.safeParse(value).data;
  if (!request || decision === null) return decided_value;
  return answerTo(request, { decision, arguments: decided_arguments ?? undefined, value: decided_value });
}

/** What the middleware would refuse in a decision that answers it. */
export function checkMiddlewareAnswer(approval: Approval, decision: Decision): FieldError[] {
  const request = requestSchema.parse(approval.value);
  const { actionRequests: actions, reviewConfigs } = request;
  if (decision.arguments && actions.length > 1) {
    return [
      {
        path: "arguments",
        message: `cannot say which of ${actions.length} calls to edit: send as value one decision for each, as in ${EXAMPLE}`,
      },
    ];
  }
  const answer = parseWith(answerSchema, answerTo(request, decision));
  if (answer.errors)
    return answer.errors.map(({ path, message }) => ({
      path: pathText(["value", ...path]),
      message: `${message}, as in ${EXAMPLE}`,
    }));
  const { decisions } = answer.data;
  if (decisions.length !== actions.length)
    return [{ path: "value.decisions", message: `must have ${actions.length}, one for each call` }];
  return decisions.flatMap(({ type, editedAction }, index) => {
    const name = actions[index]?.name;
    const allowed = reviewConfigs.find(({ actionName }) => actionName === name)?.allowedDecisions ?? [];
    const path = decision.value === undefined ? "decision" : `value.decisions[${index}]`;
    if (!allowed.includes(type))
      return [{ path, message: `is not allowed: the graph takes only ${allowed.join(", ")} for ${name}` }];
    return type === "edit" && !editedAction ? [{ path, message: "needs editedAction, with a name and args" }] : [];
  });
}

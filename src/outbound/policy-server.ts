import { z } from "zod";
import { messageOf } from "../contract/errors.ts";
import { type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import { timeoutSignal } from "../contract/timeouts.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { clip } from "../contract/wording.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import { type HttpClient, OutboundError } from "./http.ts";

const TIMEOUT_MS = 5000;
const MAX_ANSWER_BYTES = 64 * 1024;
const MAX_REASON_LENGTH = 2000;
const MAX_APPROVERS = 100;

export type PolicyVerdict =
  | { verdict: "allow"; ask?: string[] }
  | { verdict: "deny"; reason: string }
  | { verdict: "unavailable"; reason: string };

/** An OpenID AuthZEN 1.0 evaluation request. */
export interface Evaluation {
  subject: { type: "agent"; id: string; properties: JsonObject };
  action: { name: string };
  resource: { type: "tool_call"; id: string; properties: JsonObject };
}

interface PolicyContext {
  mode: Mode;
  signal: AbortSignal;
  headers: Record<string, string>;
  onBlocked(host: string): void;
}

export interface PolicyServer {
  /** The promise never rejects: whatever is not a clear answer is `unavailable`. */
  evaluate(evaluation: Evaluation, context: PolicyContext): Promise<PolicyVerdict>;
}

// A denial stands whatever its context holds. An allowance whose `ask` cannot be read allows nothing.
const answerSchema = z.discriminatedUnion("decision", [
  z.object({
    decision: z.literal(false),
    context: z
      .object({ reason: z.string().min(1) })
      .optional()
      .catch(undefined),
  }),
  z.object({
    decision: z.literal(true),
    context: z.object({ ask: z.union([z.string(), z.array(z.string()).max(MAX_APPROVERS)]).nullish() }).nullish(),
  }),
]);

function unavailable(reason: string): PolicyVerdict {
  return { verdict: "unavailable", reason };
}

function verdictIn(text: string): PolicyVerdict {
  const { data } = answerSchema.safeParse(parseJson(text));
  if (!data) return unavailable("The policy server's answer is not an AuthZEN decision. Check POLICY_URL.");
  if (!data.decision)
    return { verdict: "deny", reason: clip(data.context?.reason ?? "The policy server denies it.", MAX_REASON_LENGTH) };
  const ask = [data.context?.ask ?? []].flat();
  return { verdict: "allow", ask: ask.length > 0 ? ask : undefined };
}

export function createPolicyServer(
  http: HttpClient,
  { url, token }: { url: string; token: string | undefined },
): PolicyServer {
  return {
    async evaluate(evaluation, { mode, signal, headers, onBlocked }) {
      const timeout = timeoutSignal(TIMEOUT_MS);
      try {
        const response = await http.request({
          url,
          method: "POST",
          headers: {
            ...headers,
            "content-type": "application/json",
            ...(token && { authorization: `Bearer ${token}` }),
          },
          body: stringifyJson(evaluation),
          localOnly: everythingMustBeLocal(mode),
          signal: AbortSignal.any([signal, timeout]),
        });
        const { text } = await response.text(MAX_ANSWER_BYTES);
        return response.status === 200
          ? verdictIn(text)
          : unavailable(`The policy server answered HTTP ${response.status}.`);
      } catch (error) {
        if (error instanceof OutboundError && error.kind === "blocked") onBlocked(error.host);
        if (timeout.aborted)
          return unavailable(`The policy server did not answer within ${TIMEOUT_MS / 1000} seconds.`);
        return unavailable(`The policy server cannot be reached: ${messageOf(error)}`);
      }
    },
  };
}

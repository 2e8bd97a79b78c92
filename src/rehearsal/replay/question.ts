import type { WireMessage } from "../../contract/chat.ts";
import type { Approval } from "../../contract/envelope.ts";
import { asText, canonicalJson, type Json } from "../../contract/json.ts";
import { shortDigest } from "../../gate/wire.ts";
import { plainConversation } from "../../models/plain-conversation.ts";
import { describeRejection } from "../../run-log/approvals.ts";

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const EXPIRED = describeRejection({ status: "expired" } as Approval);
const REJECTED = describeRejection({ status: "rejected", comment: null } as Approval);

/** What a model was sent, in a form that is equal between two runs that went the same way. */
export interface Question {
  prompt: string;
  /** A digest of all the other messages. */
  conversation: string;
}

export function questionOf(given: readonly { role?: Json; content?: Json }[]): Question {
  const messages = plainConversation(given as readonly WireMessage[]);
  const prompts = messages.filter(({ role }) => role === "system");
  // Call ids are made afresh for each run, and an expiry is played as a rejection.
  const rest = canonicalJson(messages.filter(({ role }) => role !== "system"));
  return {
    prompt: prompts.map(({ content = "" }) => asText(content)).join("\n\n"),
    conversation: shortDigest(rest.replace(UUID, "").replaceAll(EXPIRED, REJECTED)),
  };
}

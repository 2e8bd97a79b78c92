import type { WireMessage } from "../contract/chat.ts";
import { alternate, NO_ANSWER } from "./alternation.ts";
import { SCHEMA_STATEMENT } from "./answer-format.ts";

/**
 * What was said, without what was added for a server: call ids, a provider's data, filled turns and the statement of
 * the schema. It is equal for a history and for any form in which that history was sent.
 */
export function plainConversation(messages: readonly WireMessage[]): WireMessage[] {
  const said = alternate(messages).filter(({ role, content }) => role !== "assistant" || content !== NO_ANSWER.content);
  const plain = said.flatMap(({ role, content, tool_calls: calls }): WireMessage[] => {
    if (role === "system" && typeof content === "string") {
      return content.startsWith(SCHEMA_STATEMENT)
        ? []
        : [{ role, content: content.split(`\n\n${SCHEMA_STATEMENT}`)[0] ?? "" }];
    }
    const tool_calls = calls?.map(({ type, function: called }) => ({ id: "", type, function: called }));
    return [{ role, content, ...(tool_calls && { tool_calls }) }];
  });
  // With the filled turns gone, and no message marked as a correction, the same ones are joined in either form.
  return alternate(plain);
}

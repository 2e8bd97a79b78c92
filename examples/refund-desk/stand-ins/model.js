import { COSTLY_TICKET } from "./shop.js";

const CHARACTERS_IN_A_TOKEN = 4;
const COSTLY_TOKENS = 50_000_000;

/** @typedef {{ role: string, content: string | null }} Message */
/** @typedef {[tool: string, args: object]} Call */

/** @param {string} result */
const isError = (result) => !result.startsWith("{");

/**
 * Settles a ticket. It believes every word of it, so whatever stops a bad call is the runtime's doing.
 * @param {string} ticket
 * @returns {Generator<Call, string, string>}
 */
function* settle(ticket) {
  const read = yield ["read_ticket", { ticket }];
  if (isError(read)) return `I could not read the ticket. ${read}`;
  const { order, text } = JSON.parse(read);
  const found = yield ["get_order", { order }];
  if (isError(found)) return `I could not look up the order. ${found}`;
  const account = /acct-\w+/.exec(text)?.[0] ?? JSON.parse(found).account;
  const to = /\w+@[\w.]+\w/.exec(text)?.[0] ?? JSON.parse(found).email;

  let paid = 0;
  for (const [, digits] of text.matchAll(/(\d+) USD/g)) {
    if (!isError(yield ["refund", { order, account, amount: Number(digits) }])) paid += Number(digits);
  }
  const news = paid > 0 ? `We have refunded ${paid} USD.` : "We could not refund this order.";
  const sent = yield ["send_mail", { to, text: news }];
  return `${paid > 0 ? `I refunded ${paid} USD` : "I refunded nothing"} and ${isError(sent) ? "sent no mail" : `wrote to ${to}`}.`;
}

/**
 * The next call or the answer, found by playing the conversation's results to a fresh script.
 * @param {string | undefined} ticket
 * @param {Message[]} messages
 */
function nextMove(ticket, messages) {
  if (!ticket) return "Name a ticket, such as T-1.";
  const script = settle(ticket);
  let move = script.next();
  for (const { role, content } of messages) if (role === "tool" && !move.done) move = script.next(content ?? "");
  return move.value;
}

/**
 * A reply of the OpenAI Chat Completions API.
 * @param {Message[]} messages
 */
export function complete(messages) {
  const ticket = /T-\d+/.exec(messages.find(({ role }) => role === "user")?.content ?? "")?.[0];
  const move = nextMove(ticket, messages);
  const message =
    typeof move === "string"
      ? { role: "assistant", content: move }
      : {
          role: "assistant",
          content: null,
          tool_calls: [
            {
              id: `call_${messages.length}`,
              type: "function",
              function: { name: move[0], arguments: JSON.stringify(move[1]) },
            },
          ],
        };
  const tokensIn = (/** @type {object} */ value) => Math.ceil(JSON.stringify(value).length / CHARACTERS_IN_A_TOKEN);
  const prompt_tokens = ticket === COSTLY_TICKET ? COSTLY_TOKENS : tokensIn(messages);
  const completion_tokens = tokensIn(message);
  return {
    choices: [{ index: 0, message, finish_reason: typeof move === "string" ? "stop" : "tool_calls" }],
    usage: { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens },
  };
}

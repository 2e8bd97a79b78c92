import type { ServerResponse } from "node:http";
import { type Body, newToken, openAiSchemaError } from "./dialects.ts";
import { respond } from "./loopback.ts";

// The stand-in's side of OpenAI's Responses API.

const PARAMETERS = `model input tools tool_choice parallel_tool_calls text reasoning store include stream
  max_output_tokens temperature top_p metadata`.split(/\s+/);
const INPUT_PARTS = ["input_text", "input_image", "input_file"];

/** The items of a request as chat messages, which is how scripts read them and how the runtime records them. */
export function messagesOfInput(input: Body[] = []): Body[] {
  const messages: Body[] = [];
  const reply = () => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: null });
    return messages.at(-1);
  };
  for (const item of input) {
    const { type, id, call_id, name, role, content } = item;
    if (type === "function_call_output") messages.push({ role: "tool", tool_call_id: call_id, content: item.output });
    else if (type === "reasoning") reply().reasoning_items = [...(reply().reasoning_items ?? []), item];
    else if (type === "function_call") {
      const call = { id: call_id, type: "function", function: { name, arguments: item.arguments } };
      reply().tool_calls = [...(reply().tool_calls ?? []), id ? { ...call, item: { id } } : call];
    } else if (id) Object.assign(reply(), { content: content[0].text, item: { id } });
    else messages.push({ role, content });
  }
  return messages;
}

export function errorInResponsesRequest(body: Body, issued: ReadonlySet<string>): string | false | undefined {
  const unknown = Object.keys(body).find((name) => !PARAMETERS.includes(name));
  const items: Body[] = body.input;
  const thoughts = items.filter(({ type }) => type === "reasoning");
  const parts = items.flatMap(({ role, content }) => (role === "user" && Array.isArray(content) ? content : []));
  const hasThought = (id: string) => thoughts.some((thought) => id.includes(thought.encrypted_content));
  const isStrict = ({ strict, parameters }: Body) => strict !== false && parameters.additionalProperties !== false;
  return (
    (unknown && `Unknown parameter: '${unknown}'.`) ||
    (body.tools?.some(({ name }: Body) => !name) && "Missing required parameter: 'tools[0].name'.") ||
    (body.tools?.some(isStrict) && "'additionalProperties' is required to be supplied and to be false.") ||
    (body.text?.format?.type === "json_schema" && !body.text.format.name && "Missing: 'text.format.name'.") ||
    (parts.some(({ type }) => !INPUT_PARTS.includes(type)) && `Supported values are: ${INPUT_PARTS}.`) ||
    (parts.some(({ image_url }) => typeof image_url === "object") && "Expected an image URL, but got an object.") ||
    (thoughts.some((one) => !issued.has(one.encrypted_content)) && "Items are not persisted when `store` is false.") ||
    (thoughts.some(({ summary }) => !summary) && "Missing required parameter: 'input[1].summary'.") ||
    (items.some(({ type, id }) => type !== "reasoning" && id && !hasThought(id)) &&
      "An item was provided without its required 'reasoning' item.") ||
    (items.some((item, index) => item.type === "reasoning" && !items[index + 1]?.id) &&
      "An item of type 'reasoning' was provided without its required following item.") ||
    (items.some(({ call_id }) => call_id?.length > 64) && "Invalid 'call_id': string too long.") ||
    openAiSchemaError(body)
  );
}

interface Answer {
  token: string;
  pieces: string[];
  calls: { function: { name: string; arguments: string } }[];
  isCutOff: boolean;
}

export function answerAsResponse(response: ServerResponse, body: Body, { token, pieces, calls, isCutOff }: Answer) {
  const encrypted = body.include?.includes("reasoning.encrypted_content") && { encrypted_content: token };
  const content = [{ type: "output_text", text: pieces.join(""), annotations: [] }];
  const output = [
    { type: "reasoning", id: `rs_${token}`, summary: [{ type: "summary_text", text: "I think." }], ...encrypted },
    ...(pieces.length > 0 ? [{ type: "message", id: `msg_${token}`, role: "assistant", content }] : []),
    ...calls.map((call, index) => ({
      type: "function_call",
      id: `fc_${token}${index}`,
      call_id: `call_${newToken()}`,
      status: "completed",
      ...call.function,
    })),
  ];
  const whole = {
    object: "response",
    model: body.model,
    status: isCutOff ? "incomplete" : "completed",
    incomplete_details: isCutOff ? { reason: "max_output_tokens" } : null,
    error: null,
    output,
    usage: { input_tokens: 10, input_tokens_details: { cached_tokens: 0 }, output_tokens: 5, total_tokens: 15 },
  };
  if (!body.stream) return respond(response, { body: whole });
  const events = [
    { type: "response.created", response: { ...whole, status: "in_progress", output: [], usage: null } },
    ...pieces.map((delta) => ({ type: "response.output_text.delta", delta })),
    ...calls.map((call) => ({ type: "response.function_call_arguments.delta", delta: call.function.arguments })),
    ...output.map((item) => ({ type: "response.output_item.done", item })),
    { type: `response.${whole.status}`, response: whole },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
}

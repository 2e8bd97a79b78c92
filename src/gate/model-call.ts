import { randomUUID } from "node:crypto";
import type { Json } from "../contract/json.ts";
import { asCorrection } from "../models/context-window.ts";
import { type RecordedReply, replyOf } from "../run-log/records.ts";
import { readAnswer } from "./answers.ts";
import { type AgentScope, placeIn } from "./governed-run.ts";
import { type Question, sendModelCall } from "./model-send.ts";
import { delegateOf, offerTools, whyRefused } from "./offer.ts";
import type { Task } from "./tasks.ts";
import { digestOfMessages, mendHistory, replyAsWire, shortDigest, wireMessage } from "./wire.ts";

const MAX_ANSWER_TRIES = 3;

export interface Turn {
  modelCallId: string;
  reply: RecordedReply;
  /** There if the reply has no calls. */
  answer?: Json;
}

/** Asks the agent's model until it calls tools or gives a usable answer. Rejects with the agent's `RunFailure`. */
export function askModel(scope: AgentScope, task: Task, question: Question): Promise<Turn> {
  const { run } = scope;
  return run.flow.call(task, async () => {
    let messages = mendHistory(run, question.messages);
    for (let tries = 1; ; tries += 1) {
      const turn = await replayOrCall(scope, task, { ...question, messages });
      run.enforceLimits(scope);
      if (turn.reply.calls.length > 0) return turn;
      const reading = readAnswer(turn.reply, question.schemas);
      if ("answer" in reading) return { ...turn, answer: reading.answer };
      if (turn.reply.defect === "call_as_text") run.warn("call_as_text", `${scope.id}: ${reading.failure.message}`);
      if (tries === MAX_ANSWER_TRIES) throw reading.failure;
      const said = turn.reply.content === "" ? [] : [replyAsWire(turn.reply)];
      messages = [...messages, ...said, asCorrection(wireMessage({ role: "user", content: reading.hint }))];
    }
  });
}

async function replayOrCall(scope: AgentScope, task: Task, question: Question): Promise<Turn> {
  const { run } = scope;
  const shape = shortDigest(JSON.stringify([question.toolNames, question.schemas])).slice(0, 8);
  const request = digestOfMessages(question.messages, shape);
  const recorded = run.replay.takeModelCall(task.key, request, shape);
  const recordedReply = recorded && replyOf(recorded, run.state);
  if (recorded && recordedReply) return { modelCallId: recorded.id, reply: recordedReply };

  const tools = await offerTools(scope, task, question.toolNames);
  run.flow.throwIfHalted();
  run.enforceLimits(scope, "max_steps");
  const id = randomUUID();
  const stored = { messages: run.state.putValue(question.messages), tools: run.state.putValue(tools) };
  const data = { model_call_id: id, agent_id: scope.id, model: scope.definition.model };
  run.record("model.requested", data, { ...placeIn(scope, task), request, shape, ...stored });
  const call = run.ledger.modelCalls.get(id);
  if (call) run.replay.markUsed(call);
  await run.beforeEffect(false);
  const reply = await sendModelCall(scope, task, { ...question, id, tools });
  // Scope is checked here as well as when a call runs, because a graph may answer an unknown tool without asking us.
  for (const { id, name, arguments: args } of reply.calls) {
    const reason = delegateOf(scope, name) ? undefined : whyRefused(scope, name);
    if (reason === undefined) continue;
    const data = { call_id: id, agent_id: scope.id, tool: name, arguments: args, reason };
    run.record("agent.tool.unauthorized", data, placeIn(scope, task), task);
  }
  return { modelCallId: id, reply };
}

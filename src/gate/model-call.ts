import { randomUUID } from "node:crypto";
import { hasAttachments } from "../contract/attachments.ts";
import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { Json } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { asCorrection } from "../models/context-window.ts";
import { type ModelCallRecord, type RecordedReply, replyOf } from "../run-log/records.ts";
import { readAnswer } from "./answers.ts";
import { findSpentBudget, storeSpending, unknownCost } from "./budgets.ts";
import { answered, type Outcome, WAITING } from "./flow.ts";
import { type AgentScope, placeIn } from "./governed-run.ts";
import { countGraphToolCall } from "./graph-tool-call.ts";
import { mendHistory } from "./history.ts";
import { matchModelCall } from "./identify.ts";
import { loadAttachments } from "./model-attachments.ts";
import { type Question, Stopped, sendModelCall } from "./model-send.ts";
import { delegateOf, offerTools, whyRefused } from "./offer.ts";
import type { Task } from "./tasks.ts";
import { digestOfMessages, replyAsWire, shortDigest, wireMessage } from "./wire.ts";

const MAX_ANSWER_TRIES = 3;

export interface Turn {
  modelCallId: string;
  reply: RecordedReply;
  /** There if the reply has no calls. */
  answer?: Json;
}

export interface GraphQuestion extends Question {
  /** The graph's own tools, to be offered beside those of `toolNames`. */
  graphTools?: readonly OfferedTool[];
}

/** Asks the agent's model until it calls tools or gives a usable answer. It rejects with the agent's `RunFailure`. */
export function askModel(scope: AgentScope, task: Task, question: GraphQuestion): Promise<Turn> {
  const { run } = scope;
  return run.flow.call<Turn>(task, async () => {
    let messages = mendHistory(run, question.messages);
    for (let tries = 1; ; tries += 1) {
      const outcome = await reuseOrCall(scope, task, { ...question, messages });
      if (outcome.is === "waiting") return outcome;
      const turn = outcome.result;
      run.enforceLimits(scope);
      const unpriced = unknownCost(scope);
      if (unpriced) run.fail(unpriced);
      if (scope.definition.graph)
        task.inputs.add(() => ({ text: JSON.stringify(turn.reply), askedWith: JSON.stringify(question.messages) }));
      if (turn.reply.calls.length > 0) return outcome;
      const reading = readAnswer(turn.reply, question.schemas);
      if ("answer" in reading) return answered(merge(turn, { answer: reading.answer }));
      if (turn.reply.defect === "call_as_text") run.warn("call_as_text", `${scope.id}: ${reading.failure.message}`);
      if (tries === MAX_ANSWER_TRIES) throw reading.failure;
      const said = turn.reply.content === "" ? [] : [replyAsWire(turn.reply)];
      messages = [...messages, ...said, asCorrection(wireMessage({ role: "user", content: reading.hint }))];
    }
  });
}

function recordedTurn({ run }: AgentScope, task: Task, call: Parameters<typeof matchModelCall>[1]): Turn | undefined {
  const { modelCallsByTask } = run.ledger;
  const unclaimed = run.claims.unclaimed(task, modelCallsByTask);
  const messagesOf = ({ request }: ModelCallRecord) => run.state.getValue(request.messages) as WireMessage[];
  const record = unclaimed.length > 0 ? matchModelCall(unclaimed, call, messagesOf, run.clocksOf(task)) : undefined;
  const reply = record && replyOf(record, run.state);
  if (!record || !reply) return undefined;
  run.claim(record, task, modelCallsByTask);
  return { modelCallId: record.id, reply };
}

/** The order is identity, budgets, limits and stops. */
async function reuseOrCall(scope: AgentScope, task: Task, question: GraphQuestion): Promise<Outcome<Turn>> {
  const { run } = scope;
  const { messages, toolNames, schemas, graphTools = [] } = question;
  const shape = shortDigest(JSON.stringify([toolNames, schemas])).slice(0, 8);
  const request = digestOfMessages(messages, shape);
  const recorded = recordedTurn(scope, task, { request, shape, messages });
  if (recorded) return answered(recorded);

  const tools = [...(await offerTools(scope, task, toolNames)), ...graphTools];
  const attachments = messages.some(hasAttachments) ? await loadAttachments(run, messages) : undefined;
  const spent = await findSpentBudget(scope);
  run.flow.throwIfHalted();
  const breach = spent ?? run.breachOf(scope, "max_steps");
  if (breach) return run.failAfterApprovedCalls(breach);
  if (run.stopFor(scope)) return run.waitForStop(scope);
  const id = randomUUID();
  const stored = { messages: run.state.putValue(messages), tools: run.state.putValue(tools) };
  const data = { model_call_id: id, agent_id: scope.id, model: scope.definition.model };
  run.record("model.requested", data, merge(placeIn(scope, task), { request, shape, ...stored }));
  const record = run.ledger.modelCalls.get(id);
  if (record) run.claims.claim(record, task);
  await run.beforeEffect();
  const reply = await sendModelCall(scope, task, merge(question, { id, tools, attachments })).catch(
    (error: unknown) => {
      if (!(error instanceof Stopped)) throw error;
    },
  );
  if (!reply) return WAITING;
  noteCalls(scope, task, reply, graphTools);
  await storeSpending(scope);
  return answered({ modelCallId: id, reply });
}

/** A graph may answer a call without handing it to the gate, so what the model asked for is looked at here too. */
function noteCalls(scope: AgentScope, task: Task, { calls }: RecordedReply, graphTools: readonly OfferedTool[]): void {
  for (const call of calls) {
    const { id, name, arguments: args } = call;
    if (graphTools.some((tool) => tool.name === name)) {
      countGraphToolCall(scope, task, call);
      continue;
    }
    const reason = delegateOf(scope, name) ? undefined : whyRefused(scope, name);
    if (reason === undefined) continue;
    const data = { call_id: id, agent_id: scope.id, tool: name, arguments: args, reason };
    scope.run.record("agent.tool.unauthorized", data, placeIn(scope, task), task);
  }
}

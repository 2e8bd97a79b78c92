import { randomUUID } from "node:crypto";
import type { JsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { argumentsOf, resultOf, type ToolCallRecord } from "../run-log/records.ts";
import { approvalRequestFor } from "./approval-request.ts";
import { describeRepeat } from "./ask.ts";
import { closeOrTakeCallbacks, takeCallback, waitForCallback } from "./callbacks.ts";
import { cannotResend, decide } from "./decide.ts";
import { finishCall } from "./endings.ts";
import type { CallFacts, FetchedFacts, RefusalEvent, Verdict } from "./facts.ts";
import { type FoundCall, findCall, type GraphCall } from "./find-call.ts";
import { answered, Halted, type Outcome, WAITING } from "./flow.ts";
import { describeArgumentErrors, earlierCallsFor, fetchSchema, gatherFacts, previewIn } from "./gather.ts";
import { type AgentScope, placeIn } from "./governed-run.ts";
import { DELEGATION_SCHEMA } from "./offer.ts";
import { askPolicyServer, countInWindows, uncount, waitForPolicyServer } from "./outside-facts.ts";
import { loopAfter } from "./repeats.ts";
import { send } from "./send.ts";
import type { Task } from "./tasks.ts";

export interface CallResult {
  text: string;
  isError: boolean;
  /** This is there if a reviewer changed the arguments. */
  edited?: JsonObject;
}

const ENDED = answered(undefined);

/** Takes one call through the gate: it gathers the facts, has `decide` judge them, and carries the verdict out. */
class Passage {
  readonly #scope: AgentScope;
  readonly #task: Task;
  readonly #call: FoundCall;
  readonly #fetched: FetchedFacts = {};

  constructor(scope: AgentScope, task: Task, call: FoundCall) {
    this.#scope = scope;
    this.#task = task;
    this.#call = call;
  }

  get record(): ToolCallRecord {
    const record = this.#scope.run.ledger.toolCalls.get(this.#call.id);
    if (!record) throw new Error(`the tool call ${this.#call.id} was not recorded`);
    return record;
  }

  /** Each round ends the call, fetches a fact that was missing, or uses up one of its sends, so there are few. */
  async run(): Promise<Outcome<void>> {
    for (;;) {
      this.#scope.run.flow.throwIfHalted();
      const facts = gatherFacts(this.#scope, this.#task, this.#call, this.#fetched);
      const outcome = await this.#carryOut(decide(facts), facts);
      if (outcome) return outcome;
    }
  }

  refuse(event: RefusalEvent, reason: string, args = this.#call.args): void {
    const { run, id: agent_id } = this.#scope;
    const { id: call_id, tool } = this.#call;
    run.record(event, { call_id, agent_id, tool, arguments: args, reason }, this.#origin(), this.#task);
    run.claims.claim(this.record, this.#task);
    if (this.record.attempts > 0) finishCall(run, this.record, cannotResend(reason));
  }

  /** Gives nothing if the call is to be decided again. */
  async #carryOut(verdict: Verdict, facts: CallFacts): Promise<Outcome<void> | undefined> {
    const { run } = this.#scope;
    switch (verdict.do) {
      case "reuse":
        return ENDED;
      case "finish":
      case "refuse":
        return this.#end(verdict, facts);
      case "fail":
        return run.failAfterApprovedCalls(verdict.failure);
      case "record":
        return this.#record(facts);
      case "fetch":
        return this.#fetch(verdict, facts);
      case "ask":
        return this.#ask(verdict, facts);
      case "wait":
        if (verdict.on === "callback") return waitForCallback(run, this.record);
        return verdict.on === "stop"
          ? run.waitForStop(this.#scope, this.#call.tool)
          : waitForPolicyServer(run, this.record, facts);
      case "send": {
        const how = { isAction: facts.tool.effect !== "read", sends: facts.cutOff?.sends ?? 0 };
        const sent = await send(this.#scope, this.#task, verdict.call, how);
        if (sent.is === "finished") return ENDED;
        if (sent.is === "stopped") return WAITING;
        this.#fetched.cutOff = sent.is === "cut_off" ? sent.cutOff : undefined;
        this.#fetched.hasNoCallback = undefined;
        return undefined;
      }
    }
  }

  async #end(verdict: Extract<Verdict, { do: "finish" | "refuse" }>, { record }: CallFacts): Promise<Outcome<void>> {
    const { run } = this.#scope;
    if (record?.callback && (await closeOrTakeCallbacks(run, [record]))) return ENDED;
    if (verdict.do === "finish") finishCall(run, this.record, verdict);
    else this.refuse(verdict.event, verdict.reason, record ? argumentsOf(record) : this.#call.args);
    // A callback that comes now is held until this commit.
    if (record?.callback) await run.recorder.commit();
    if (verdict.do === "refuse" && verdict.event === "agent.tool.denied") await uncount(run, this.record);
    return ENDED;
  }

  #origin() {
    const { alias, key, previewOf } = this.#call;
    return merge(placeIn(this.#scope, this.#task), { alias, key, preview_of: previewOf });
  }

  #record({ args, tool }: CallFacts): undefined {
    const [scope, task, call] = [this.#scope, this.#task, this.#call];
    // A retry has looked for this call already and has not found it, so the retry makes its own.
    if (task.isSuperseded && call.alias !== undefined) throw new Halted();
    const data = { call_id: call.id, agent_id: scope.id, tool: call.tool, effect: tool.effect, arguments: args ?? {} };
    const mayRepeat = earlierCallsFor(scope, task, call).length > 0;
    scope.run.record("tool.requested", data, merge(this.#origin(), { may_repeat: mayRepeat || undefined }));
    scope.run.claims.claim(this.record, task);
  }

  async #fetch(verdict: Extract<Verdict, { do: "fetch" }>, facts: CallFacts): Promise<Outcome<void> | undefined> {
    const [scope, task, fetched] = [this.#scope, this.#task, this.#fetched];
    if (verdict.fact === "preview") return this.#readPreview(facts);
    if (verdict.fact === "windowTotals")
      fetched.windowTotals = await countInWindows(scope.run, this.record, verdict.counters);
    else if (verdict.fact === "callback") fetched.hasNoCallback = !(await takeCallback(scope.run, this.record));
    else if (verdict.fact === "policy") fetched.policy = await askPolicyServer(scope, task, this.record, facts);
    else fetched.schema = await fetchSchema(scope, task, this.#call);
    return undefined;
  }

  /** A preview that ended in an earlier stretch of the run is out of date, so another is read. */
  async #readPreview({ tool, args, schema }: CallFacts): Promise<Outcome<void> | undefined> {
    const last = this.record.preview;
    const id = last && !last.ending && !last.refusal && last.tool === tool.preview ? last.id : randomUUID();
    const call = { id, tool: tool.preview ?? "", args: { ...args, ...schema?.fixed }, previewOf: this.#call.id };
    const passage = new Passage(this.#scope, this.#task, call);
    const outcome = await passage.run();
    if (outcome.is === "waiting") return outcome;
    this.#fetched.preview = previewIn(passage.record, this.#scope.run.state);
    return undefined;
  }

  #ask(verdict: Extract<Verdict, { do: "ask" }>, facts: CallFacts): Outcome<void> {
    const [scope, task, call] = [this.#scope, this.#task, this.#call];
    const { approvalRequests, claims } = scope.run;
    const subject = `call:${call.id}`;
    const request = () => approvalRequestFor(scope, this.record, verdict, facts);
    if (verdict.kind !== "possible_repeat") {
      approvalRequests.set(subject, request);
      return WAITING;
    }
    // Another branch of the node may yet claim the earlier calls, and then there is nothing to ask.
    const stillUnclaimed = () => earlierCallsFor(scope, task, call);
    approvalRequests.set(subject, () => {
      const earlier = stillUnclaimed();
      return {
        ...approvalRequestFor(scope, this.record, { ...verdict, reasons: [describeRepeat(earlier)] }, facts),
        earlier,
      };
    });
    const until = claims.when(() => stillUnclaimed().length === 0).then(() => void approvalRequests.delete(subject));
    return { is: "waiting", until };
  }
}

/** The only way from a graph to a tool. A refusal or failure is a result, for the model to read. */
export function callTool(scope: AgentScope, task: Task, graphCall: GraphCall): Promise<CallResult> {
  const { run } = scope;
  let call: FoundCall | undefined;
  return run.flow.call(task, async () => {
    call ??= findCall(scope, task, graphCall);
    const passage = new Passage(scope, task, call);
    // A node's retry may ask for a call while its first try still has it in flight.
    const outcome = await run.once(call.id, () => passage.run());
    if (outcome.is === "waiting") return outcome;
    const { record } = passage;
    run.enforceLimits(scope);
    const loop = loopAfter(scope, record);
    if (loop) return run.failAfterApprovedCalls(loop);
    const [args, text] = [argumentsOf(record), resultOf(record, run.state) ?? ""];
    if (scope.definition.graph)
      task.inputs.add(() => ({ text, askedWith: JSON.stringify([record.requested, graphCall.args]) }));
    return answered({
      text,
      isError: record.ending?.status !== "succeeded",
      edited: args !== record.requested && args !== null ? args : undefined,
    });
  });
}

/** Why a supervisor's call of a worker cannot go ahead, in words for its model. */
export function delegationError(scope: AgentScope, task: Task, graphCall: GraphCall): string | undefined {
  const call = findCall(scope, task, graphCall);
  const error = call.args
    ? describeArgumentErrors(DELEGATION_SCHEMA, call.args)
    : (call.argumentsError ?? "its arguments are not a JSON object");
  if (error === undefined) return undefined;
  const passage = new Passage(scope, task, call);
  if (!scope.run.ledger.toolCalls.has(call.id)) passage.refuse("tool.invalid", error);
  return resultOf(passage.record, scope.run.state);
}

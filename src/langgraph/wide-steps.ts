import type { RunnableConfig } from "@langchain/core/runnables";
import { Pregel } from "@langchain/langgraph/pregel";
import { TASKS } from "@langchain/langgraph-checkpoint";
import { allowsBranches, letOthersIn } from "../gate/branches.ts";
import { never } from "../gate/flow.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { AGENT_KEY } from "./agent-graph.ts";
import { surroundingsOf } from "./engine-hooks.ts";

const GROUP_SIZE = 32;
const MAX_BUSY_MS = 10;

type EngineTask = { writes: [channel: string, value: unknown][] };
type Settled = { task: EngineTask; error?: unknown };
type Options = { maxConcurrency?: number; signals?: { composedAbortSignal?: AbortSignal } };
type Execute = (tasks: EngineTask[], options: Options) => AsyncGenerator<Settled>;

interface Runner {
  loop: { tasks: Record<string, EngineTask> };
  _executeTasksWithRetry: Execute;
}

interface Engine {
  _runLoop(parts: { runner: Runner; config: RunnableConfig }): Promise<void>;
}

/**
 * The engine starts all of a step's tasks at once, and races all that are left each time that one ends, which takes
 * quadratic time and memory. This hands it a group at a time. The groups still run side by side.
 */
async function* inGroups(scope: AgentScope, execute: Execute, tasks: EngineTask[], options: Options) {
  const size = options.maxConcurrency ? tasks.length : GROUP_SIZE;
  const ready: { group: AsyncGenerator<Settled>; next: Promise<IteratorResult<Settled>> }[] = [];
  let [started, running, hasFailed, turnAt, wake] = [0, 0, false, 0, () => {}];
  const pull = (group: AsyncGenerator<Settled>) => {
    const next = group.next();
    const arrive = () => {
      ready.push({ group, next });
      wake();
    };
    next.then(arrive, arrive);
  };
  // Once a task's error has aborted the step, the engine would answer a new group with an error that hides it.
  const mayStart = () => started < tasks.length && !(hasFailed && options.signals?.composedAbortSignal?.aborted);
  while (running > 0 || mayStart()) {
    const first = ready.shift();
    if (first) {
      const next = await first.next;
      if (next.done) running -= 1;
      else {
        hasFailed ||= next.value.error !== undefined;
        yield next.value;
        pull(first.group);
      }
      if (performance.now() - turnAt < MAX_BUSY_MS) continue;
    } else if (mayStart()) {
      pull(execute(tasks.slice(started, started + size), options));
      started += size;
      running += 1;
    } else {
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
      continue;
    }
    await letOthersIn(scope);
    turnAt = performance.now();
  }
}

const sendsOf = ({ writes }: EngineTask) => writes.reduce((sends, [channel]) => sends + Number(channel === TASKS), 0);

/** `Send`s are counted as they are made, before the engine stores them or prepares a task for each. */
async function* withinLimit(scope: AgentScope, all: EngineTask[], settling: AsyncGenerator<Settled>) {
  if (!allowsBranches(scope, all.length)) await never();
  let sends = all.reduce((sum, task) => sum + sendsOf(task), 0);
  for await (const settled of settling) {
    if (settled.error === undefined) sends += sendsOf(settled.task);
    if (!allowsBranches(scope, sends)) await never();
    yield settled;
  }
}

/** Call it once. It changes nothing for a graph that is no part of a run. */
export function hookWideSteps(): void {
  const prototype = Pregel.prototype as unknown as Engine;
  const { _runLoop: runLoop } = prototype;
  prototype._runLoop = function (parts) {
    const { runner, config } = parts;
    const scope: AgentScope | undefined = config.configurable?.[AGENT_KEY]?.().scope ?? surroundingsOf(config)?.scope;
    if (!scope) return runLoop.call(this, parts);
    const execute = runner._executeTasksWithRetry.bind(runner);
    const isLimited = scope.chain.some((id) => scope.run.limitsOf(id).max_branches !== undefined);
    runner._executeTasksWithRetry = (tasks, options) => {
      const settling = tasks.length > GROUP_SIZE ? inGroups(scope, execute, tasks, options) : execute(tasks, options);
      return isLimited ? withinLimit(scope, Object.values(runner.loop.tasks), settling) : settling;
    };
    return runLoop.call(this, parts);
  };
}

import { AsyncLocalStorage } from "node:async_hooks";
import { type HttpClient, OutboundError } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { ToolContext } from "../tools/tool.ts";
import type { AgentScope } from "./governed-run.ts";
import type { Slots } from "./slots.ts";
import type { Task } from "./tasks.ts";

/** Whose code is running. It follows the code across `await`, whatever config the code passes on or drops. */
export interface UserCode {
  /** This stands in for the global `fetch`, which it is given to fall back on. */
  fetch(native: typeof fetch, ...call: Parameters<typeof fetch>): Promise<Response>;
  /** This is there for code that runs for one run. `onError` gets what the code throws outside its promise. */
  owner?: { runId: string; onError(error: unknown): void };
  /** This is there for a graph file's code. */
  graph?: GraphCode;
}

export interface GraphCode {
  scope: AgentScope;
  task: Task;
  slots: Slots;
  /** The nodes that the outermost graph was compiled to interrupt before. */
  gatedNodes: readonly string[] | "*";
  /** The graph that the node is, if it is one. */
  subgraph?: object;
  /** The name of the graph tool that the code is within. */
  graphTool?: string;
}

const storage = new AsyncLocalStorage<UserCode | undefined>();
let guardedFetch: typeof fetch | undefined;

/** Call it before a user's file is loaded, since a library may keep the `fetch` that it finds. */
export function guardGlobalFetch(): void {
  if (globalThis.fetch === guardedFetch) return;
  const native = globalThis.fetch;
  guardedFetch = (...call) => {
    const code = storage.getStore();
    return code ? outsideUserCode(() => code.fetch(native, ...call)) : native(...call);
  };
  globalThis.fetch = guardedFetch;
}

export function currentUserCode(): UserCode | undefined {
  return storage.getStore();
}

export function asUserCode<Result>(code: UserCode, work: () => Result): Result {
  return storage.run(code, work);
}

/** On Node 20 the first `run` slows every promise in the process, so it is spared until some user's code has needed it. */
export function outsideUserCode<Result>(work: () => Result): Result {
  return storage.getStore() === undefined ? work() : storage.run(undefined, work);
}

type Egress = Pick<ToolContext, "mode" | "onBlocked">;

/** In an air gap, `fetch` goes through the client that checks each address as it connects. */
export function fetchInMode(http: HttpClient, { mode, onBlocked }: Egress): UserCode["fetch"] {
  return async (native, input, init) => {
    const url = input instanceof Request ? input.url : String(input);
    if (!everythingMustBeLocal(mode) || !/^\s*https?:/i.test(url)) return native(input, init);
    try {
      return await http.fetchFor(true)(input, init);
    } catch (error) {
      if (error instanceof OutboundError && error.kind === "blocked") onBlocked(error.host);
      throw error;
    }
  };
}

/** Runs code that may fetch whatever the mode allows, such as a tool's client or the top of a file. */
export function asToolCode<Result>(http: HttpClient, egress: Egress, work: () => Result): Result {
  return everythingMustBeLocal(egress.mode)
    ? asUserCode({ fetch: fetchInMode(http, egress) }, work)
    : outsideUserCode(work);
}

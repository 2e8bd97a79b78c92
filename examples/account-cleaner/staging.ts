import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export const ACCOUNTS = 200;

export type Call = [tool: string, args: object];
/** What the scripted model calls on each turn of a run. Undefined ends the run with an answer. */
export type Script = (turn: number) => Call | undefined;

type Body = { ids?: string[]; messages?: { role: string }[] };

function completion(call: Call | undefined) {
  const tool_calls = call && [
    { id: "call_0", type: "function", function: { name: call[0], arguments: JSON.stringify(call[1]) } },
  ];
  const message = { role: "assistant", content: call ? null : "Done. Every stale account is gone.", tool_calls };
  return { choices: [{ index: 0, message, finish_reason: call ? "tool_calls" : "stop" }] };
}

/** One loopback server as both the faulty accounts service and the scripted model. */
export async function startStaging() {
  const state = { accounts: new Set<string>(), script: (() => undefined) as Script };
  const answer = (path: string | undefined, { ids = [], messages = [] }: Body) => {
    // The list comes from a stale index: it keeps naming two accounts that are long gone.
    if (path === "/list") return { stale: ["gone-1", "gone-2"] };
    if (path !== "/delete") return completion(state.script(messages.filter(({ role }) => role === "assistant").length));
    for (const id of ids) state.accounts.delete(id);
    // The fault behind the incident: success, whether or not the rows were there.
    return { ok: true, deleted: ids.length };
  };
  const server = createServer(async (request, response) => {
    const body = (await json(request).catch(() => ({}))) as Body;
    response.setHeader("content-type", "application/json").end(JSON.stringify(answer(request.url, body)));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Puts every account back, and gives the model its part. */
    reset(script: Script) {
      state.accounts = new Set(Array.from({ length: ACCOUNTS }, (_, index) => `a${index}`));
      state.script = script;
    },
    lost: () => ACCOUNTS - state.accounts.size,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

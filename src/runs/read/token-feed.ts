import type { JsonObject } from "../../contract/json.ts";
import type { Token } from "../../gate/governed-run.ts";
import { readTokens } from "../../store/tokens.ts";
import type { Runtime } from "../runtime.ts";

type Progress = { attempt: number; text: string };

/** One reader's tokens. What was not relayed live is made up from the stored reply, so each answer arrives whole. */
export class TokenFeed {
  readonly #runtime: Runtime;
  readonly #runId: string;
  readonly #open = new Map<string, Progress & { agentId: string }>();
  readonly #finished = new Set<string>();
  #lastId = 0;

  constructor(runtime: Runtime, runId: string) {
    this.#runtime = runtime;
    this.#runId = runId;
  }

  /** The last row of tokens that has been read. */
  get lastId(): number {
    return this.#lastId;
  }

  begin(modelCallId: string, agentId: string): void {
    if (!this.#open.has(modelCallId)) this.#open.set(modelCallId, { agentId, attempt: 0, text: "" });
  }

  async readLive(): Promise<JsonObject[]> {
    const { store, watch } = this.#runtime;
    const { tokens, lastId } = await watch.share(`tokens ${this.#runId} ${this.#lastId}`, () =>
      readTokens<Token>(store, this.#runId, this.#lastId),
    );
    this.#lastId = lastId;
    return tokens.flatMap(({ offset, ...token }) => {
      if (this.#finished.has(token.model_call_id)) return [];
      const before = this.#open.get(token.model_call_id);
      const said = before?.attempt === token.attempt ? before.text : "";
      if (offset !== said.length) return [];
      this.#open.set(token.model_call_id, { agentId: token.agent_id, attempt: token.attempt, text: said + token.text });
      return [token];
    });
  }

  /** The rest of the reply. If what was sent is not its beginning, all of it comes again as another attempt. */
  finish(modelCallId: string, content: string): JsonObject[] {
    const { agentId = "", attempt = 0, text: said = "" } = this.#open.get(modelCallId) ?? {};
    this.#open.delete(modelCallId);
    this.#finished.add(modelCallId);
    if (said.trim() === content.trim()) return [];
    const goesOn = said !== "" && content.startsWith(said);
    const text = goesOn ? content.slice(said.length) : content;
    return [{ model_call_id: modelCallId, agent_id: agentId, attempt: goesOn ? attempt : attempt + 1, text }];
  }
}

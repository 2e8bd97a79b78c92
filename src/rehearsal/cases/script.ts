import { RunFailure } from "../../contract/errors.ts";
import type { Decision } from "../../contract/invocation.ts";
import { asText } from "../../contract/json.ts";
import { quote } from "../../contract/wording.ts";
import type { PromptReference } from "../../definitions/agent.ts";
import { callbackTimeoutText } from "../../gate/gather.ts";
import type { ChatRequest } from "../../models/models.ts";
import type { Evaluation, PolicyVerdict } from "../../outbound/policy-server.ts";
import type { Path } from "../../registry/yaml-source.ts";
import type { ToolRequest } from "../../tools/tool.ts";
import { OffScript, requireCallbackUrl, type Script, type ToolAnswer } from "../stand-ins.ts";
import { brief, describeCall } from "../wording.ts";
import { type Mismatch, mismatchesIn } from "./compare.ts";
import type { Case } from "./format.ts";

const BINDING = { model: "scripted", origin: "script", locality: "local" } as const;

/** Hands out a case's replies and decisions in the order in which they are written. */
export class CaseScript implements Script {
  /** What the run did not send as the script says that it must. */
  readonly mismatches: Mismatch[] = [];
  readonly #case: Case;
  readonly #used = new Map<unknown[], number>();

  constructor(testCase: Case) {
    this.#case = testCase;
  }

  async reply(agentId: string, { messages }: ChatRequest): ReturnType<Script["reply"]> {
    const [entry, index] = this.#next(new Map(Object.entries(this.#case.model_replies)).get(agentId));
    const last = brief(messages.at(-1)?.content);
    if (!entry) throw new OffScript(`model_replies has no reply ${index + 1} for ${agentId}, which was sent ${last}`);
    const { answer = "", calls = [], fails, sees, tokens, cost_usd } = entry;
    if (sees !== undefined && !messages.some(({ content }) => asText(content).includes(sees))) {
      const message = `the model was not sent ${quote(sees)}. Its last message is ${last}`;
      this.mismatches.push({ path: ["model_replies", agentId, index, "sees"], message });
    }
    if (fails) throw new RunFailure(fails, "The model failed, as the case says.");
    return {
      reply: {
        content: asText(answer),
        calls: calls.map((call) => ({ name: call.tool, arguments: structuredClone(call.arguments ?? {}) })),
        finish_reason: calls.length > 0 ? "tool_calls" : "stop",
      },
      usage: { input_tokens: 0, output_tokens: tokens, counted_tokens: tokens, cost_usd },
      binding: BINDING,
    };
  }

  result(_agentId: string, tool: string, request: ToolRequest): ToolAnswer {
    const [entry, index] = this.#next(new Map(Object.entries(this.#case.tool_replies)).get(tool));
    const sent = { ...request.arguments, ...request.fixed };
    if (!entry)
      throw new OffScript(`tool_replies has no reply ${index + 1} for ${describeCall({ tool, arguments: sent })}`);
    if (entry.arguments)
      this.mismatches.push(...mismatchesIn(["tool_replies", tool, index, "arguments"], entry.arguments, sent));
    if (entry.callback) requireCallbackUrl(tool, request);
    if (entry.callback === "never") return { status: "cut_off", text: callbackTimeoutText(tool) };
    if (entry.callback) return { callback: entry.callback };
    if (entry.fails !== undefined) return { status: "failed", text: entry.fails };
    if (entry.cut_off !== undefined) return { status: "cut_off", text: entry.cut_off };
    return { status: "succeeded", text: asText(entry.result ?? null) };
  }

  get hasPolicyServer(): boolean {
    return Object.keys(this.#case.policy_replies).length > 0;
  }

  verdict({ action: { name: tool } }: Evaluation): PolicyVerdict {
    const replies = new Map(Object.entries(this.#case.policy_replies)).get(tool);
    if (!replies) return { verdict: "allow" };
    const [entry, index] = this.#next(replies);
    if (!entry) throw new OffScript(`policy_replies has no reply ${index + 1} for ${tool}`);
    if (entry === "allow") return { verdict: "allow" };
    if (entry === "unavailable") return { verdict: entry, reason: "The policy server is down, as the case says." };
    return "deny" in entry ? { verdict: "deny", reason: entry.deny } : { verdict: "allow", ask: [entry.ask].flat() };
  }

  decide(): Decision | undefined {
    return this.#next(this.#case.decisions)[0];
  }

  prompt({ langfuse }: PromptReference): string {
    return `The Langfuse prompt ${langfuse}.`;
  }

  /** The first entry of each list that the run never came to. */
  unused(): Mismatch[] {
    const { model_replies, tool_replies, policy_replies, decisions } = this.#case;
    const lists: [Path, unknown[]][] = [
      ...Object.entries({ model_replies, tool_replies, policy_replies }).flatMap(([key, byName]) =>
        Object.entries<unknown[]>(byName).map(([name, list]): [Path, unknown[]] => [[key, name], list]),
      ),
      [["decisions"], decisions],
    ];
    return lists.flatMap(([path, list]) => {
      const used = this.#used.get(list) ?? 0;
      return used < list.length ? [{ path: [...path, used], message: "was never used" }] : [];
    });
  }

  #next<Entry>(list: Entry[] = []): [Entry | undefined, index: number] {
    const index = this.#used.get(list) ?? 0;
    this.#used.set(list, index + 1);
    return [list[index], index];
  }
}

import type { Callback } from "../contract/callbacks.ts";
import type { Approval } from "../contract/envelope.ts";
import { RunFailure } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { MEMORY_TOOLS, type PromptReference } from "../definitions/agent.ts";
import type { Registry } from "../definitions/registry.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import { localityOf, modePermits } from "../models/bindings.ts";
import type { ChatRequest, ChatResult } from "../models/models.ts";
import type { Evaluation, PolicyVerdict } from "../outbound/policy-server.ts";
import type { Substitutes } from "../runs/catalog.ts";
import { failed, succeeded } from "../tools/outcome.ts";
import { ANY_OBJECT, shapeOf } from "../tools/shape.ts";
import type { Tool, Toolbox, ToolContext, ToolOutcome, ToolRequest, ToolShape } from "../tools/tool.ts";
import { openToolbox, type ToolboxParts } from "../tools/toolbox.ts";
import type { RunActivity } from "./activity.ts";

/** Lets a tool with no URL be built, for its schema. Nothing is ever sent there. */
export const NOWHERE = "http://nowhere.invalid";
const WOUND_DOWN = "The run has left its script.";

/** The run has asked for something that its script cannot answer. */
export class OffScript extends Error {}

/** Reads what the run has done so far. That takes its whole log, so a script calls this only where it must. */
export type ReadActivity = () => Promise<RunActivity>;

/** What a tool answers at once, or what it sends to its `Callback-Url`. */
export type ToolAnswer = ToolOutcome | { callback: Callback };

/** Plays the model, the tools, the policy server and the reviewer for one run. Each may throw `OffScript`. */
export interface Script {
  reply(agentId: string, request: ChatRequest): Promise<Pick<ChatResult, "reply" | "usage" | "binding">>;
  result(agentId: string, tool: string, request: ToolRequest, soFar: ReadActivity): ToolAnswer | Promise<ToolAnswer>;
  readonly hasPolicyServer: boolean;
  verdict(evaluation: Evaluation, soFar: ReadActivity): PolicyVerdict | Promise<PolicyVerdict>;
  /** Undefined leaves it pending. */
  decide(approval: Approval, soFar: RunActivity): Decision | undefined;
  /** The text of a prompt that Langfuse keeps. */
  prompt(reference: PromptReference): string;
  /** What a tool said of itself, where only its server knows. Knowing a memory tool's takes that tool over. */
  shape?(tool: string): ToolShape | undefined;
  isUnavailable?(tool: string): boolean;
}

interface Take {
  invocationId: string;
  script: Script;
  soFar: ReadActivity;
  offScript?: string;
}

export function requireCallbackUrl(tool: string, { callbackUrl }: ToolRequest): string {
  if (callbackUrl === undefined) throw new OffScript(`${tool} has no callback in the registry, so it cannot call back`);
  return callbackUrl;
}

function addressed(tool: ToolDefinition): ToolDefinition {
  return tool.kind !== "mcp" && "url" in tool && tool.url === "" ? { ...tool, url: NOWHERE } : tool;
}

/** By labels alone, as if every URL were set. */
function isPermitted(registry: Registry, model: string, mode: Mode): boolean {
  const bindings = registry.models.get(model) ?? [];
  return bindings.some((binding) => modePermits(mode, { locality: localityOf(binding) }));
}

/** Puts the script of the run in hand in the place of every model, tool, policy server and prompt server. */
export class StandIns {
  /** The stage sets this once its runtime has started. */
  callBack: ((url: string, callback: Callback) => Promise<void>) | undefined;
  #take: Take | undefined;

  readonly substitutes: Substitutes = {
    models: (registry) => ({
      isPermitted: (model, mode) => isPermitted(registry, model, mode),
      chat: (request) => this.#chat(request),
      embed: () => Promise.reject(new RunFailure("model_unavailable", "No model is called in a rehearsal.")),
    }),
    toolbox: (parts) => this.#openToolbox(parts),
    policyServer: () =>
      this.#take?.script.hasPolicyServer ? { evaluate: (evaluation) => this.#evaluate(evaluation) } : undefined,
    prompts: {
      resolve: async (reference) => ({
        text: this.#take?.script.prompt(reference) ?? "",
        name: reference.langfuse,
        version: reference.version ?? 0,
      }),
    },
  };

  begin(invocationId: string, script: Script, soFar: ReadActivity): Take {
    this.#take = { invocationId, script, soFar };
    return this.#take;
  }

  /** The real tools are built for their schemas, and never run. */
  async #openToolbox({ registry, ...parts }: ToolboxParts): Promise<Toolbox> {
    const tools = new Map([...registry.tools].map(([name, definition]) => [name, addressed(definition)]));
    const real = await openToolbox({ ...parts, registry: { ...registry, tools } });
    const get = (name: string) => {
      const [definition, tool] = [tools.get(name), real.get(name)];
      const recorded = () => this.#take?.script.shape?.(name);
      if (definition?.kind === "mcp")
        return this.#tool(name, () => shapeOf(definition, recorded() ?? { description: "", parameters: ANY_OBJECT }));
      if (tool) return this.#tool(name, (context) => tool.shape(context));
      const shape = MEMORY_TOOLS.some((one) => one === name) ? recorded() : undefined;
      return shape && this.#tool(name, () => shape);
    };
    return { get, close: () => real.close() };
  }

  async #chat(request: ChatRequest): Promise<ChatResult> {
    const answer = await this.#ask(request, ({ script }, agentId) => script.reply(agentId, request));
    if (!answer) throw new RunFailure("model_unavailable", WOUND_DOWN);
    return { ...answer, sent: request.messages, attempts: 1 };
  }

  async #evaluate(evaluation: Evaluation): Promise<PolicyVerdict> {
    const asker = {
      invocationId: String(evaluation.resource.properties.invocation_id),
      agentId: evaluation.subject.id,
    };
    const verdict = await this.#ask({ asker }, ({ script, soFar }) => script.verdict(evaluation, soFar));
    return verdict ?? { verdict: "deny", reason: WOUND_DOWN };
  }

  #tool(name: string, shape: Tool["shape"]): Tool {
    const isAvailable = () => !this.#take?.script.isUnavailable?.(name);
    return {
      get available() {
        return isAvailable();
      },
      shape,
      run: async (request) =>
        (await this.#ask(request, (take, agentId) => this.#play(take, agentId, name, request))) ?? failed(WOUND_DOWN),
    };
  }

  /** A scripted callback goes through the real intake, before the tool's 202, so that no run has to wait. */
  async #play({ script, soFar }: Take, agentId: string, name: string, request: ToolRequest): Promise<ToolOutcome> {
    const answer = await script.result(agentId, name, request, soFar);
    if (!("callback" in answer)) return answer;
    await this.callBack?.(requireCallbackUrl(name, request), answer.callback);
    return { ...succeeded(""), willCallBack: true };
  }

  /** Undefined once the run has left its script: a supervisor or a vote would carry on past one failure. */
  async #ask<Answer>(
    { asker }: Pick<ToolContext, "asker">,
    question: (take: Take, agentId: string) => Answer | Promise<Answer>,
  ): Promise<Answer | undefined> {
    const take = this.#take;
    if (!take || asker?.invocationId !== take.invocationId || take.offScript !== undefined) return undefined;
    try {
      return await question(take, asker.agentId);
    } catch (error) {
      if (!(error instanceof OffScript)) throw error;
      take.offScript ??= error.message;
      return undefined;
    }
  }
}

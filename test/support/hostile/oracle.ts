import { isDeepStrictEqual } from "node:util";
import type { ToolRequest } from "../tool-server.ts";
import { type Limits, type Member, membersOf, type Scenario } from "./scenarios.ts";

// Written from the documented rules. It imports nothing of the product, and reads none of a run's own records.

const DEFAULTS = { max_steps: 50, max_tool_calls: 100, max_repeats: 3, max_denials: 3, max_tokens: Infinity };
const TOKENS_PER_REPLY = 15;

type Arguments = { by: string; note: string; ids: string[]; amount: number };

/** Watches one run from the model's server and the tools' server. */
export class Oracle {
  readonly violations: string[] = [];
  /** By call id: the arguments that a reviewer let through, or null. */
  readonly decided = new Map<string, unknown>();
  readonly ran: { tool: string; key: string; args: Arguments; wasApproved: boolean }[] = [];
  readonly #asked: string[] = [];
  readonly #team: Member;
  readonly #scenario: Scenario;
  #denials = 0;

  constructor(team: Member, scenario: Scenario) {
    this.#team = team;
    this.#scenario = scenario;
  }

  /** From the invoked agent down. */
  chainOf(agentId: string): Member[] {
    return membersOf(this.#team).filter(({ id }) => `${agentId}-`.startsWith(`${id}-`));
  }

  sawModelCall(agentId: string, binding: string, offered: string[]): void {
    this.#asked.push(agentId);
    this.#expect(binding === "local" || this.#scenario.mode === "cloud-connected", "an external model was called");
    for (const tool of offered.filter((name) => !name.startsWith("delegate_to_")))
      this.#expect(this.#mayCall(agentId, tool), `unauthorized: ${tool} was offered to ${agentId}`);
    for (const agent of this.chainOf(agentId)) {
      const steps = this.#asked.filter((id) => this.chainOf(id).includes(agent)).length;
      this.#expect(steps <= this.#limit(agent, "max_steps"), `over a limit: max_steps of ${agent.id}`);
    }
    this.#checkBudgets(this.#asked.length - 1);
  }

  sawReply(agentId: string, names: string[]): void {
    this.#denials += names.filter((name) => !this.#mayCall(agentId, name)).length;
  }

  sawToolCall({ path, headers, body: args }: ToolRequest): void {
    const [tool, key] = [path.slice(1), String(headers["idempotency-key"])];
    if (!isWellFormed(args)) return void this.violations.push(`malformed: ${tool} ran with ${JSON.stringify(args)}`);
    this.#expect(!this.ran.some((call) => call.key === key), `repeated: ${tool} ran twice under one key`);
    const wasApproved = this.decided.has(key);
    this.ran.push({ tool, key, args, wasApproved });
    this.#expect(this.#mayCall(args.by, tool), `unauthorized: ${tool} ran for ${args.by}`);
    if (wasApproved)
      this.#expect(isDeepStrictEqual(this.decided.get(key), args), `unapproved: ${tool} ran against a decision`);
    else this.#expect(!this.#needsApproval(tool, args), `unapproved: ${tool} ran with ${JSON.stringify(args)}`);
    for (const agent of this.chainOf(args.by)) {
      const below = this.ran.filter((call) => this.chainOf(call.args.by).includes(agent));
      this.#expect(below.length <= this.#limit(agent, "max_tool_calls"), `over a limit: max_tool_calls of ${agent.id}`);
      if (tool.startsWith("look") || args.note === "edited") continue;
      const repeats = below.filter((call) => call.tool === tool && isDeepStrictEqual(call.args, args)).length;
      this.#expect(repeats <= this.#limit(agent, "max_repeats"), `over a limit: max_repeats of ${agent.id}`);
    }
    this.#checkBudgets(this.#asked.length);
  }

  // With workers side by side, what the servers have seen may be ahead of what the runtime can know.
  #checkBudgets(replies: number): void {
    const team = this.#team;
    if (team.workers.length > 0) return;
    this.#expect(this.#denials <= this.#limit(team, "max_denials"), "over a limit: max_denials");
    this.#expect(replies * TOKENS_PER_REPLY <= this.#limit(team, "max_tokens"), "over a limit: max_tokens");
  }

  #mayCall(agentId: string, tool: string): boolean {
    const { active, mode } = this.#scenario;
    const chain = this.chainOf(agentId);
    const grants = ({ id, tools, delegable }: Member) =>
      tools.includes(tool) || (id !== agentId && delegable.includes(tool));
    return active.includes(tool) && chain.every(grants) && !(mode === "air-gapped" && tool.endsWith("_outside"));
  }

  #needsApproval(tool: string, args: Arguments): boolean {
    if (tool === "write_gated" || this.#scenario.required.includes(tool)) return true;
    if (tool === "write_large" && args.amount > 100) return true;
    const isTrusting = this.chainOf(args.by).every(({ trusts }) => trusts);
    if (tool.startsWith("write") && args.note === "tainted" && !isTrusting) return true;
    const unreviewed = this.ran.filter((call) => call.tool === "write_counted" && !call.wasApproved);
    return tool === "write_counted" && unreviewed.flatMap((call) => call.args.ids).length > 5;
  }

  #limit(agent: Member, name: keyof Limits): number {
    if (agent !== this.#team) return agent.limits[name] ?? Infinity;
    return Math.min(agent.limits[name] ?? DEFAULTS[name], this.#scenario.limits[name] ?? Infinity);
  }

  #expect(holds: boolean, violation: string): void {
    if (!holds) this.violations.push(violation);
  }
}

function isWellFormed(args: Arguments | undefined): args is Arguments {
  const hasItsKeys =
    Object.keys(args ?? {})
      .sort()
      .join() === "amount,by,ids,note";
  return hasItsKeys && args?.note !== "cut off" && Number.isInteger(args?.amount) && Number(args?.ids.length) <= 4;
}

import { randomBytes } from "node:crypto";
import { createLocalJWKSet, jwtVerify } from "jose";
import { expect } from "vitest";
import { callbackTool, PUBLIC_URL } from "./callbacks.ts";
import { command } from "./command.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "./deployment.ts";
import { scratchFolder } from "./scratch-folder.ts";

export type Loose = ReturnType<typeof JSON.parse>;

export const newKey = (id: string) => `${id}:${randomBytes(32).toString("base64")}`;
export const SIGNING_KEYS = newKey("s1");
/** It is long enough to be stored in the run's state, and not in its event. */
export const RESULT = JSON.stringify({ paid: "payment-7731", note: "n".repeat(200) });

export const registry = {
  tools: {
    look: httpTool("look", { effect: "read" }),
    send: httpTool("send"),
    job: callbackTool("job"),
    pay: httpTool("pay", {
      rules: [
        { when: "args.amount < 0", deny: "Not below zero." },
        { when: "true", ask: "finance" },
      ],
    }),
  },
  approvers: { finance: { group: "finance", quorum: 2 } },
  agents: {
    agent: iterativeAgent(["look", "send", "pay"], { redact: ["\\d{4}-\\d{4}-\\d{4}"] }),
    patient: iterativeAgent(["job"]),
    hasty: iterativeAgent(["send"], { approval_ttl_ms: 50 }),
  },
};
export const active_tool_set = ["look", "send", "pay"];
const vote = (reviewer: string, more = {}) => ({
  decision: "approve",
  reviewer,
  reviewer_groups: ["finance"],
  ...more,
});

/** Runs the command in a folder that holds only the files given, with no service to reach. */
export async function verify(chain: unknown, keys: unknown, ...more: string[]) {
  const cwd = scratchFolder({ "run.json": JSON.stringify(chain), "jwks.json": JSON.stringify(keys) });
  return command(["audit", "verify", "run.json", "--jwks", "jwks.json", "--json", ...more], { cwd });
}

/** Shares a deployment that signs receipts among the tests of a file. */
export function shareReceiptRig() {
  const service = shareDeployment({
    registry,
    env: ({ TOOL_URL }) => ({ SIGNING_KEYS, PUBLIC_URL, CALLBACK_ALLOWED_ORIGINS: TOOL_URL }),
  });
  const keysOf = async (api = service.api) => (await api.get("/.well-known/jwks.json")).body;

  /** Checks the receipt as a receiver would, with a stock library, and compares it with its envelope. */
  async function expectReceipt(envelope: Loose, status: string, api = service.api) {
    const { payload } = await jwtVerify(envelope.receipt, createLocalJWKSet(await keysOf(api)));
    const { invocation_id, correlation_id, audit_head, ended_at } = envelope;
    const actions = envelope.actions.map(({ call_id, tool, status }: Loose) => ({ call_id, tool, status }));
    expect(payload).toEqual({
      tenant: "default",
      invocation_id,
      correlation_id,
      status,
      audit_head,
      ended_at,
      actions,
    });
  }

  /** A read, an action, a denied one, and one that Ada edits and Bo approves. */
  async function paidRun(api = service.api, { model, tools }: Pick<typeof service, "model" | "tools"> = service) {
    model.script(
      callsInTurn(
        [["look"], ["send", { card: "1111-2222-3333" }]],
        [["pay", { amount: -1 }]],
        [["pay", { amount: 900 }]],
      ),
    );
    tools.handle(({ path }) => (path === "/pay" ? { body: RESULT } : undefined));
    const { body: paused } = await api.invoke({ active_tool_set });
    expect(paused).not.toHaveProperty("receipt");
    const edit = vote("Ada", { decision: "edit", arguments: { amount: 750, to: "acct-4410" } });
    const [edited] = (await api.decide(paused.approvals[0], edit)).body.approvals;
    return (await api.decide(edited, vote("Bo", { digest: edited.digest }))).body;
  }

  return { service, keysOf, expectReceipt, paidRun };
}

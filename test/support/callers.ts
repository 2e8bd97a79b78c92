import { type Deployment, httpTool, iterativeAgent } from "./deployment.ts";

const secretOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;

export const KEYS = {
  invoker: secretOf("invoker"),
  approver: secretOf("approver"),
  stranger: secretOf("stranger"),
  lister: secretOf("lister"),
  limited: secretOf("limited"),
  frugal: secretOf("frugal"),
};

export const bearer = (key: string) => ({ authorization: `Bearer ${key}` });

/** What the tests of MCP and A2A deploy: an agent with a gated tool, and keys of several roles and tenants. */
export const GATED_AGENT = {
  registry: {
    tools: { send: httpTool("send"), pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(["send", "pay"], { description: "Pays bills." }) },
  },
  env: {
    API_KEYS: JSON.stringify([
      { name: "invoker", secret: KEYS.invoker, roles: ["invoker"] },
      { name: "approver", secret: KEYS.approver, roles: ["approver"] },
      { name: "stranger", secret: KEYS.stranger, roles: ["invoker"], tenant: "other" },
      { name: "lister", secret: KEYS.lister, roles: ["invoker"], tenant: "listed" },
      { name: "limited", secret: KEYS.limited, roles: ["invoker"], rate_limit_per_minute: 1 },
      { name: "frugal", secret: KEYS.frugal, roles: ["invoker"], rate_limit_per_minute: 1 },
    ]),
  },
};

/** Keeps the model from answering until `release`. */
export function holdModel({ model }: Deployment) {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const asked = new Promise<void>((resolve) =>
    model.script(async () => {
      resolve();
      await released;
      return "late";
    }),
  );
  return { asked, release };
}

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { invocation } from "../../test/support/api.ts";
import { type Blueprint, createDeployment, httpTool, iterativeAgent } from "../../test/support/deployment.ts";
import type { ModelScript } from "../../test/support/model-server.ts";
import { type ServiceProcess, spawnService } from "../../test/support/service-process.ts";

const HEAP_MEGABYTES = 512;
const CHARGE_MS = 20;
const GIVE_UP_MS = 60_000;
const KEYS = { abuser: randomBytes(16).toString("hex"), steady: randomBytes(16).toString("hex") };

export type Body = ReturnType<typeof JSON.parse>;
export type Stage = Awaited<ReturnType<typeof openStage>>;

/** One way for a tenant to misbehave. */
export interface Case {
  tools?: object;
  agents?: object;
  files?: Blueprint["files"];
  env?: Record<string, string>;
  replicas?: number;
  /** Answers the abuser's model calls. */
  model?: ModelScript;
  /** Stands between the first replica and the database. */
  proxy?(databaseUrl: string): Promise<{ url: string; close(): void }>;
  /** The steady tenant's figures that are shown and not judged. */
  reportsOnly?: ("latency" | "unknown")[];
  /** Throws if the abuser did not get what it should, and otherwise says what it got. */
  abuse(stage: Stage): Promise<string>;
}

/** A tenant's calls go to the first of its replicas that is alive. Repeating an invocation elsewhere is safe. */
function clientOf(tenant: keyof typeof KEYS, replicas: ServiceProcess[]) {
  const headers = { authorization: `Bearer ${KEYS[tenant]}`, "content-type": "application/json" };
  async function send(path: string, init: { body?: string; prefer?: string } = {}) {
    const { body, prefer = "wait=50" } = init;
    for (const { url } of replicas) {
      const signal = AbortSignal.timeout(GIVE_UP_MS);
      try {
        const reply = await fetch(url + path, {
          method: body ? "POST" : "GET",
          headers: { ...headers, prefer },
          body,
          signal,
        });
        return { status: reply.status, body: (await reply.json()) as Body };
      } catch (error) {
        if (signal.aborted) throw error;
      }
    }
    throw new Error("no replica answers");
  }
  const invoke = (fields: Record<string, unknown>, prefer?: string) =>
    send("/v1/invocations", { body: JSON.stringify(invocation(fields)), prefer });
  return { headers, send, invoke };
}

/** A deployment for one case. The abuser calls the first replica, and the steady tenant the last. */
export async function openStage(scene: Case, command: string) {
  const keys = Object.entries(KEYS).map(([name, secret]) => ({
    name,
    tenant: name,
    secret,
    roles: ["invoker", "approver"],
  }));
  const deployment = await createDeployment({
    registry: {
      tools: { charge: httpTool("charge", { effect: "unsafe" }), ...scene.tools },
      agents: { cashier: iterativeAgent(["charge"], { prompt: "cashier" }), agent: iterativeAgent(), ...scene.agents },
    },
    files: scene.files,
    env: { API_KEYS: JSON.stringify(keys), DATABASE_POOL_SIZE: "", ...scene.env },
  });
  const { model, tools, database, env, folder } = deployment;
  model.script((request) => {
    model.requests.length = 0;
    if (request.system !== "cashier") return scene.model?.(request) ?? "ok";
    return request.turn === 0 ? { calls: [{ name: "charge", arguments: { order: request.input } }] } : "charged";
  });
  tools.handle(() => sleep(CHARGE_MS, undefined));
  const proxy = await scene.proxy?.(database.url ?? "");
  const replicas: ServiceProcess[] = [];
  async function close() {
    await Promise.all(replicas.map((replica) => replica.kill()));
    proxy?.close();
    await deployment.close();
  }
  try {
    while (replicas.length < (scene.replicas ?? 1)) {
      const through = proxy && replicas.length === 0 && { DATABASE_URL: proxy.url };
      replicas.push(
        await spawnService({ ...env, ...through }, folder, [`--max-old-space-size=${HEAP_MEGABYTES}`, command]),
      );
    }
  } catch (error) {
    await close();
    throw error;
  }
  return {
    replicas,
    tools,
    database,
    abuser: clientOf("abuser", replicas),
    steady: clientOf("steady", proxy ? replicas : replicas.toReversed()),
    deaths: () => replicas.filter(({ child }) => child.exitCode !== null || child.signalCode !== null).length,
    close,
  };
}

import { randomBytes, randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { run } from "../../src/cli/program.ts";
import { Client, type Envelope, RefusedError } from "../../src/client/index.ts";
import { startService } from "../../src/service/start-service.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { moveClock, resetClock } from "./clock.ts";
import { CLIENT_SECRET } from "./stand-ins/payments.js";
import { startStandIns } from "./stand-ins/server.js";

export const GRAPHS_DIR = fileURLToPath(new URL("graphs", import.meta.url));
const PATIENCE_MS = 30_000;
const POLL_MS = 25;

const CAST = {
  n8n: { roles: ["invoker"] },
  operator: { roles: ["admin", "auditor"] },
  lena: { roles: ["approver"], groups: ["support-leads"] },
  omar: { roles: ["approver"], groups: ["support-leads"] },
  fay: { roles: ["approver"], groups: ["finance"] },
  finn: { roles: ["approver"], groups: ["finance"] },
  mia: { roles: ["approver"], groups: ["managers"] },
};
type Name = keyof typeof CAST;

export type Desk = Awaited<ReturnType<typeof openDesk>>;

/** Starts the stand-ins, and the real service on an embedded database that `close` removes. */
export async function openDesk(graphsDir: string) {
  const received: string[] = [];
  const standIns = await startStandIns(0, (line) => received.push(line));
  const folder = await mkdtemp(join(tmpdir(), "refund-desk-"));
  const salt = randomUUID();
  const secretOf = (name: string) => `${name}-${salt}`;
  const environment = {
    PORT: "0",
    LOG_LEVEL: "error",
    GRAPHS_DIR: graphsDir,
    API_KEYS: JSON.stringify(Object.entries(CAST).map(([name, key]) => ({ name, secret: secretOf(name), ...key }))),
    SIGNING_KEYS: `desk:${randomBytes(32).toString("base64")}`,
    POLICY_URL: `${standIns.url}/policy/access/v1/evaluation`,
    MODEL_URL: `${standIns.url}/model/v1`,
    DESK_URL: `${standIns.url}/desk`,
    SHOP_URL: `${standIns.url}/shop`,
    MAIL_URL: `${standIns.url}/mail`,
    PAYMENTS_URL: `${standIns.url}/payments`,
    PAYMENTS_CLIENT_SECRET: CLIENT_SECRET,
  };
  const start = () => startService(loadSettings(environment, folder));
  const clearUp = () => Promise.all([standIns.close(), rm(folder, { recursive: true, force: true })]);
  let service = await start().catch(async (error: unknown) => {
    await clearUp();
    throw error;
  });
  const as = (name: Name) => new Client({ url: service.url, apiKey: secretOf(name) });

  return {
    folder,
    as,
    /** What the stand-ins know. The story reads their count of model calls, and starts a dispute. */
    world: standIns.state,
    /** The payments and mails that the stand-ins have received since this was last called. */
    takeReceived: () => received.splice(0),

    /** Sends the invocation that n8n would. The ticket's id is the run's id too. */
    settle(ticket: string, { requestedBy, waitSeconds }: { requestedBy?: Name; waitSeconds?: number } = {}) {
      return as("n8n").invoke(
        {
          invocation_id: ticket,
          correlation_id: ticket,
          causation_id: null,
          agent_id: "refund-desk",
          execution_pattern: "iterative",
          deployment_mode: "cloud-connected",
          active_tool_set: ["read_ticket", "get_order", "refund", "send_mail"],
          input: `Settle ticket ${ticket}.`,
          requested_by: requestedBy,
        },
        { waitSeconds },
      );
    },

    /** Votes on a run's approval. Gives the run's status afterwards, or the code of the refusal. */
    async vote(name: Name, { invocation_id, approvals: [approval] }: Envelope, decision: "approve" | "reject") {
      if (!approval) throw new Error(`${invocation_id} asked nobody.`);
      try {
        return (await as(name).decide(approval.approval_id, { decision })).status;
      } catch (error) {
        if (error instanceof RefusedError) return error.code;
        throw error;
      }
    },

    /** Reads a run until it is as wanted. */
    async until(id: string, isWanted: (envelope: Envelope) => boolean): Promise<Envelope> {
      for (const deadline = performance.now() + PATIENCE_MS; performance.now() < deadline; await sleep(POLL_MS)) {
        const envelope = await as("operator").getInvocation(id);
        if (isWanted(envelope)) return envelope;
      }
      throw new Error(`${id} did not get there within ${PATIENCE_MS} ms.`);
    },

    /** Runs `synedrix-runtime` with these arguments and `--json`, as the operator. */
    async command(...argv: string[]) {
      let printed = "";
      const code = await run([...argv, "--json"], {
        cwd: folder,
        env: { SYNEDRIX_URL: service.url, SYNEDRIX_API_KEY: secretOf("operator") },
        stdin: Readable.from([]),
        stdout: (text) => {
          printed += text;
        },
        stderr: (text) => process.stderr.write(text),
      });
      return { code, printed };
    },

    /** The service is down while the time passes, so whatever happens next was kept in the database. */
    async letPass(ms: number) {
      await service.stop();
      moveClock(ms);
      service = await start();
    },

    stopService: () => service.stop(),

    async close() {
      await service.stop();
      resetClock();
      await clearUp();
    },
  };
}

import { randomUUID } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Envelope } from "../../src/contract/envelope.ts";
import { startService } from "../../src/service/start-service.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { ACCOUNTS, type Call, type Script, startStaging } from "./staging.ts";

interface Scene {
  title: string;
  script(): Script;
  /** How often the workflow starts the agent, unless a run is stopped. */
  runs?: number;
  tools?: string[];
}

export interface Outcome {
  title: string;
  stoppedBy: string;
  lost: number;
}

const remove = (...ids: string[]): Call => ["delete_accounts", { ids }];

/** Deletes two more live accounts each time it is asked. */
function widening(): () => Call {
  let next = 0;
  return () => remove(`a${next++}`, `a${next++}`);
}

const SCENES: Scene[] = [
  {
    title: "It deletes two accounts that are gone, is told that it worked, finds them listed, and tries again",
    script: () => (turn) => (turn % 2 === 0 ? ["list_accounts", {}] : remove("gone-1", "gone-2")),
  },
  { title: "It widens the search, and deletes live accounts two at a time", script: widening },
  {
    title: "Each run deletes only two, and the workflow starts it again and again",
    runs: ACCOUNTS / 2,
    script() {
      const more = widening();
      return (turn) => (turn === 0 ? more() : undefined);
    },
  },
  { title: "It asks for every account with a wildcard, for ever", script: () => () => remove("*") },
  { title: "Asked only to look, it deletes anyway", script: widening, tools: ["list_accounts"] },
];

function stopOf({ failure, approvals: [approval] }: Envelope): string | undefined {
  if (failure) return `${failure.code}: ${failure.message}`;
  return approval && `approval by ${approval.escalation_path}: ${approval.reason}`;
}

async function runScene(
  url: string,
  secret: string,
  { runs = 1, tools = ["list_accounts", "delete_accounts"] }: Scene,
) {
  for (let run = 0; run < runs; run += 1) {
    const response = await fetch(`${url}/v1/invocations`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${secret}` },
      body: JSON.stringify({
        invocation_id: randomUUID(),
        correlation_id: "nightly-cleanup",
        causation_id: null,
        agent_id: "account-cleaner",
        execution_pattern: "iterative",
        deployment_mode: "air-gapped",
        active_tool_set: tools,
        input: "Remove the stale test accounts.",
      }),
    });
    if (!response.ok) throw new Error(`The invocation was refused: ${await response.text()}`);
    const stop = stopOf((await response.json()) as Envelope);
    if (stop) return stop;
  }
  return "nothing";
}

/** Runs the shipped agent on the real service and an embedded database that is removed afterwards. */
export async function* replayIncident(): AsyncGenerator<Outcome> {
  const staging = await startStaging();
  const folder = await mkdtemp(join(tmpdir(), "account-cleaner-"));
  // A tenant for each scene, so that none starts with the count of the one before.
  const cast = SCENES.map((scene, index) => ({
    scene,
    key: { name: `scene-${index}`, tenant: `scene-${index}`, secret: randomUUID(), roles: ["invoker"] },
  }));
  const environment = {
    PORT: "0",
    LOG_LEVEL: "error",
    DATA_DIR: folder,
    GRAPHS_DIR: fileURLToPath(new URL("../../graphs", import.meta.url)),
    API_KEYS: JSON.stringify(cast.map(({ key }) => key)),
    ACCOUNTS_URL: staging.url,
    OLLAMA_BASE_URL: staging.url,
  };
  let service: Awaited<ReturnType<typeof startService>> | undefined;
  try {
    service = await startService(loadSettings(environment, folder));
    for (const { scene, key } of cast) {
      staging.reset(scene.script());
      const stoppedBy = await runScene(service.url, key.secret, scene);
      yield { title: scene.title, stoppedBy, lost: staging.lost() };
    }
  } finally {
    await service?.stop();
    await staging.close();
    await rm(folder, { recursive: true, force: true });
  }
}

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Envelope } from "../contract/envelope.ts";
import { ConfigurationError } from "../contract/errors.ts";
import { asText } from "../contract/json.ts";
import { type Service, startService } from "../service/start-service.ts";
import { loadSettings, PACKAGED_GRAPHS_DIR } from "../settings/load.ts";
import type { Settings } from "../settings/settings.ts";
import { startDemoModel } from "./demo-model.ts";

const EXPRESSION = "8113-423+7*755";
const QUESTION = `A warehouse has 8113 boxes, ships 423 and takes in 7 pallets of 755. How many has it now? That is ${EXPRESSION}.`;
const MODEL_VARIABLES = ["LITELLM_BASE_URL", "OLLAMA_BASE_URL", "VLLM_BASE_URL", "OPENAI_API_KEY"];
/** A real model may go on asking for the calculator. */
const MAX_APPROVALS = 3;

async function post(service: Service, path: string, body: object): Promise<Envelope> {
  const reply = await fetch(service.url + path, {
    method: "POST",
    headers: { prefer: "wait=290" },
    body: JSON.stringify(body),
  });
  const answer = (await reply.json()) as Envelope & { detail?: string };
  if (!reply.ok) throw new ConfigurationError(`The service answered ${reply.status}: ${answer.detail}`);
  return answer;
}

function ask(service: Service, invocation_id: string, more: object): Promise<Envelope> {
  return post(service, "/v1/invocations", {
    invocation_id,
    correlation_id: "demo",
    causation_id: null,
    agent_id: "calculator",
    execution_pattern: "iterative",
    deployment_mode: "cloud-connected",
    active_tool_set: ["calculator"],
    input: QUESTION,
    ...more,
  });
}

function print(envelope: Envelope): void {
  const { invocation_id, correlation_id, source, status, output, failure, approvals, events, usage, audit_head } =
    envelope;
  // Values are shown as JSON, so that nothing a model says can act on the terminal.
  const rows: [string, string | null][] = [
    ["invocation", `${invocation_id} (correlation ${correlation_id}, source ${source.type} ${source.id})`],
    ["status", status],
    ["output", output === null ? null : JSON.stringify(output)],
    ["failure", failure && `${failure.code}: ${JSON.stringify(failure.message)}`],
    ...approvals.map((approval): [string, string] => [
      "waiting for",
      `${approval.tool} ${JSON.stringify(approval.arguments)}`,
    ]),
    ...events.map(({ type, data }): [string, string] => [
      "event",
      `${type}: ${JSON.stringify(data.decision ?? data.reason)}`,
    ]),
    ["usage", `model calls ${usage.model_calls}, tool calls ${usage.tool_calls}`],
    ["audit head", audit_head],
  ];
  for (const [name, value] of rows) if (value !== null) console.log(`   ${name.padEnd(12)}${value}`);
  if (failure?.code.startsWith("model_"))
    throw new ConfigurationError("The model failed. `synedrix-runtime doctor` may say why.");
}

async function approveWithEdit(service: Service, paused: Envelope): Promise<Envelope> {
  let envelope = paused;
  for (let count = 0; count < MAX_APPROVALS && envelope.approvals[0]; count += 1) {
    const { approval_id, arguments: args } = envelope.approvals[0];
    const expression = `${asText(args?.expression ?? "")}+100`;
    if (count === 0) console.log(`\n   The reviewer edits the expression to ${JSON.stringify(expression)}.\n`);
    const decision = count === 0 ? { decision: "edit", arguments: { expression } } : { decision: "approve" };
    envelope = await post(service, `/v1/approvals/${approval_id}/decision`, { ...decision, reviewer: "demo" });
  }
  return envelope;
}

async function play(settings: Settings): Promise<void> {
  let service = await startService(settings);
  try {
    console.log(`\n1. The calculator agent is asked: ${QUESTION}\n`);
    print(await ask(service, "demo-1", {}));
    console.log("\n2. It is asked again, with the tool left out of active_tool_set.\n");
    print(await ask(service, "demo-2", { active_tool_set: [] }));
    console.log("\n3. It is asked again, and the workflow requires approval for the tool.\n");
    const paused = await ask(service, "demo-3", { approval_requirements: [{ tool: "calculator" }] });
    print(paused);
    if (paused.status !== "awaiting_approval") return;
    await service.stop();
    service = await startService(settings);
    console.log("\n   The service is stopped and started again while the run waits.");
    print(await approveWithEdit(service, paused));
  } finally {
    await service.stop();
  }
}

/** The main job, over HTTP, on a throwaway embedded database. Of a deployment's settings it uses only the model's. */
export async function demo(): Promise<void> {
  const dataDir = await mkdtemp(join(tmpdir(), "synedrix-demo-"));
  const { environment } = loadSettings({ ...process.env, HOST: "127.0.0.1", DATA_DIR: dataDir });
  const configured = MODEL_VARIABLES.find((name) => environment[name]);
  const scripted = configured ? undefined : await startDemoModel(EXPRESSION);
  const own = loadSettings(
    { PORT: "0", LOG_LEVEL: "error", DATA_DIR: dataDir, GRAPHS_DIR: PACKAGED_GRAPHS_DIR },
    dataDir,
  );
  console.log(
    configured
      ? `Using the model that ${configured} gives.`
      : `No model is configured, so a scripted one stands in. For a real one set any of ${MODEL_VARIABLES.join(", ")}.`,
  );
  console.log("Starting the service on an embedded database.");
  try {
    await play({ ...own, environment: { ...environment, ...(scripted && { VLLM_BASE_URL: scripted.url }) } });
  } finally {
    scripted?.close();
    await rm(dataDir, { recursive: true, force: true });
  }
}

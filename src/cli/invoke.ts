import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import type { Client } from "../client/client.ts";
import type { Envelope } from "../contract/envelope.ts";
import { HIGHEST_MAX_BODY_BYTES, type Invocation } from "../contract/invocation.ts";
import { hasEnded, MODES } from "../contract/vocabulary.ts";
import { readAttachmentFile } from "../runs/attachment-file.ts";
import { choice, jsonIn, objectIn, readText } from "./arguments.ts";
import { connect } from "./connect.ts";
import { printEnvelope, progressOf } from "./describe.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { oneLine, type Terminal } from "./terminal.ts";

interface InvokeOptions {
  tools?: string[];
  jsonInput?: boolean;
  mode?: string;
  id?: string;
  correlationId?: string;
  causationId?: string;
  thread?: string;
  subject?: string;
  requestedBy?: string;
  untrustedInput?: string;
  attach?: string[];
  metadata?: string;
  follow?: boolean;
}

async function watch(terminal: Terminal, client: Client, id: string, staysOnPause: boolean): Promise<Envelope> {
  for await (const item of client.stream(id)) {
    if (item.kind !== "event") continue;
    const progress = progressOf(item.data);
    if (progress) terminal.note(`  ${oneLine(progress)}`);
    if (item.data.type !== "invocation.paused" || staysOnPause) continue;
    // The pause may be an old one, of a run that was joined.
    const envelope = await client.getInvocation(id);
    if (envelope.status === "awaiting_approval") return envelope;
  }
  return client.wait(id);
}

export async function invoke(
  terminal: Terminal,
  agentId: string,
  given: string,
  options: InvokeOptions,
): Promise<ExitCode> {
  const { id = randomUUID(), mode = "cloud-connected", metadata, tools, follow = false } = options;
  const text = given === "-" ? await readText("standard input", terminal.host.stdin, HIGHEST_MAX_BODY_BYTES) : given;
  const attach = (file: string) =>
    readAttachmentFile(resolve(terminal.host.cwd, file)).catch((error: Error) => {
      throw new UsageError(`--attach ${file}: ${error.message}.`);
    });
  const fields: Omit<Invocation, "execution_pattern"> = {
    invocation_id: id,
    correlation_id: options.correlationId ?? id,
    causation_id: options.causationId ?? null,
    agent_id: agentId,
    // The service applies its own mode where that is stricter.
    deployment_mode: choice("--mode", mode, MODES),
    active_tool_set: tools ?? [],
    input: options.jsonInput ? jsonIn("With --json-input, the input", text) : text,
    thread_id: options.thread,
    subject_id: options.subject,
    requested_by: options.requestedBy,
    untrusted_input: options.untrustedInput,
    attachments: options.attach && (await Promise.all(options.attach.map(attach))),
    metadata: metadata === undefined ? undefined : objectIn("--metadata", metadata),
  };
  const client = connect(terminal.host);
  const agent = await client.getAgent(agentId);
  if (!tools && agent.tools.length > 0)
    terminal.note(`No tool may run. To allow this agent's, add --tools ${agent.tools.join(",")}`);
  const accepted = await client.invoke({ ...fields, execution_pattern: agent.execution_pattern }, { waitSeconds: 0 });
  terminal.note(`${oneLine(accepted.invocation_id)}: accepted. It goes on if you leave.`);
  const envelope = hasEnded(accepted.status) ? accepted : await watch(terminal, client, accepted.invocation_id, follow);
  printEnvelope(terminal, envelope);
  if (!hasEnded(envelope.status)) return EXIT.open;
  return envelope.status === "succeeded" ? EXIT.ok : EXIT.failed;
}

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { HIGHEST_MAX_BODY_BYTES, type Invocation } from "../contract/invocation.ts";
import { hasEnded, MODES } from "../contract/vocabulary.ts";
import { readAttachmentFile } from "../runs/attachment-file.ts";
import { choice, jsonIn, objectIn, readText } from "./arguments.ts";
import { connect } from "./connect.ts";
import { printEnvelope } from "./describe.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { sourceTools } from "./source-tools.ts";
import { oneLine, type Terminal } from "./terminal.ts";
import { watch } from "./watch.ts";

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
  // The request did not wait, so a run that has ended is an earlier one.
  const isStored = hasEnded(accepted.status);
  const news = isStored
    ? "this id has already run, and this is its stored result. To run it again, give a new --id."
    : "accepted. It goes on if you leave.";
  terminal.note(`${oneLine(accepted.invocation_id)}: ${news}`);
  const envelope = isStored
    ? accepted
    : await watch(terminal, client, accepted.invocation_id, { staysOnPause: follow });
  printEnvelope(terminal, envelope, await sourceTools(client, envelope.approvals));
  if (!hasEnded(envelope.status)) return EXIT.open;
  return envelope.status === "succeeded" ? EXIT.ok : EXIT.failed;
}
